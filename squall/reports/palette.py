"""The categorical colours of charts: Okabe and Ito's, which colour-blind readers can distinguish, plus one."""

PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a8f98", "#7b5cd6"]
