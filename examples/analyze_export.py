"""Judge last month's export, as a file and as a pandas frame, and plot the comparison.

Needs pandas and the extras `files` and `plot`. Give a path such as comparison.png to keep the plot.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from streamcatoni import analyze
from streamcatoni.reports.plots import save_plot

rng = np.random.default_rng(0)
orders = pd.DataFrame({"variant": rng.choice(["control", "wallet"], 40_000)})
means = orders["variant"].map({"control": 10, "wallet": 14})
orders["amount"] = (means * rng.lognormal(-0.5, 1, len(orders))).round(2)
# A bot forges one order in two hundred, all for the worse variant.
orders.loc[(orders["variant"] == "control") & (rng.random(len(orders)) < 0.005), "amount"] = 9999

settings = {"arm": "variant", "reward": "amount", "contamination": 0.01}
verdict = analyze(orders, **settings)
print(verdict)

with tempfile.TemporaryDirectory() as folder:
    # The same orders as a German spreadsheet would save them, compressed.
    export = Path(folder, "orders.csv.gz")
    orders.to_csv(export, sep=";", decimal=",", index=False)
    print("The file's winner is", analyze(export, **settings).best)
    save_plot(sys.argv[1] if len(sys.argv) > 1 else Path(folder, "comparison.png"), verdict)
