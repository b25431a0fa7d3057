#pragma once

// Under its own name it would clash with another version of it in the same program.
#define Xbyak leangrad_xbyak
#include <xbyak/xbyak.h>
