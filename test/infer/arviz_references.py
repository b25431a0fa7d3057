#!/usr/bin/env python3
"""Prints the diagnostics that nuts_test.cpp expects, from ArviZ."""

import arviz
import numpy as np

i = np.arange(3 * 101.0).reshape(3, 101)
noise = np.sin(i * i)
for x in (noise + i / 200, np.exp(np.sin(i / 3) + noise), np.floor(2 * noise + np.cos(3 * i))):
    moments = (x.mean(), x.std(ddof=1), *np.quantile(x, (0.05, 0.5, 0.95)))
    mixing = (arviz.mcse(x), arviz.ess(x), arviz.ess(x, method="tail"), arviz.rhat(x))
    print("{" + ", ".join(f"{float(np.squeeze(v)):.12g}" for v in (*moments, *mixing)) + "},")

# Those of diagnostics_test.cpp.
i = np.arange(3 * 1001.0).reshape(3, 1001)
noise = np.sin(i * i)
for x in (noise + i / 500, np.sin(i / 150) + noise / 4):
    mixing = (arviz.mcse(x), arviz.ess(x), arviz.ess(x, method="tail"), arviz.rhat(x))
    print("{" + ", ".join(f"{float(np.squeeze(v)):.12g}" for v in mixing) + "},")
