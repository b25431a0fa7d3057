/// @file
/// The library's version, as macros that `#if` can test. The build reads it from here.
#pragma once

/// The x of version x.y.z.
#define LEANGRAD_VERSION_MAJOR 0
/// The y of version x.y.z.
#define LEANGRAD_VERSION_MINOR 1
/// The z of version x.y.z.
#define LEANGRAD_VERSION_PATCH 0

/// The version as one number that grows with it: 1.2.3 is 10203.
#define LEANGRAD_VERSION \
  (LEANGRAD_VERSION_MAJOR * 10000 + LEANGRAD_VERSION_MINOR * 100 + LEANGRAD_VERSION_PATCH)
