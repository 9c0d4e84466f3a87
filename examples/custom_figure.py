"""From a results folder to a figure of your own: quiclab python examples/custom_figure.py DIR"""

import sys

import seaborn
from matplotlib.figure import Figure

import quiclab

trials = quiclab.load(sys.argv[1]).trials
good = trials[trials.status == "ok"]  # time-outs are left out, so look at `status` first

figure = Figure((3.33, 2.4), layout="constrained")
axes = seaborn.ecdfplot(good, x="time_s", hue="protocol", log_scale=True, ax=figure.subplots())
axes.set(xlabel="Download time (s)", ylabel="Share of trials")
figure.savefig("times.pdf")
print("Wrote times.pdf")
