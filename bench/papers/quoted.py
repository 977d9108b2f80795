"""The figures that the papers print. UMA's are without their ±, which the paper does not define."""

import pandas as pd


def _table(columns, rows):
    return pd.DataFrame([dict(zip(columns, text.split(), strict=False)) for text in rows.values()], list(rows))


def _detection(*rows):
    methods = "UMA", "robust PCA", "PCA variable selection", "reputation", "Neyman–Pearson", "k-means"
    return _table(["Precision", "Recall", "F1"], dict(zip(methods, rows, strict=True)))


_OBSERVED = ["10%", "15%", "20%", "25%"]
SYNTHETIC = {
    3: _table(_OBSERVED, {"GS1MC": "1.00 0.85 0.78 0.73", "trace-norm": "1.89 1.74 1.67 1.59"}),
    6: _table(_OBSERVED, {"GS1MC": "1.00 0.92 0.81 0.74", "trace-norm": "2.53 2.27 2.15 2.02"}),
}
ACCURACY = _table(
    ["95%", "10%", "5%"],
    {
        "GS1MC": "74.1 66.3 63.3",
        "trace-norm": "73.0 59.0 49.9",
        "exact-rank": "73.0 61.0 54.5",
        "max-norm": "72.2 59.0 50.5",
        "hinge loss": "72.0",
        "Bayesian logit": "68.0",
    },
)
DETECTION = {
    ("injected", "ml-100k"): _detection(
        "0.934 0.883 0.908",
        "0.908 0.422 0.575",
        "0.774 0.587 0.668",
        "0.911 0.814 0.860",
        "0.774 0.641 0.701",
        "0.723 0.224 0.341",
    ),
    ("injected", "ml-1m"): _detection(
        "0.739 0.785 0.761",
        "0.342 0.558 0.424",
        "0.278 0.622 0.384",
        "0.407 0.365 0.385",
        "0.711 0.478 0.572",
        "0.000 0.000 0.000",
    ),
    ("hired", "ml-100k"): _detection(
        "0.929 0.865 0.896",
        "0.797 0.659 0.721",
        "0.481 0.168 0.248",
        "0.556 0.496 0.524",
        "0.244 0.145 0.172",
        "0.767 0.234 0.357",
    ),
    ("hired", "ml-1m"): _detection(
        "0.857 0.733 0.790",
        "0.635 0.391 0.484",
        "0.120 0.225 0.157",
        "0.294 0.264 0.278",
        "0.273 0.099 0.144",
        "0.396 0.300 0.341",
    ),
}
DOUBAN = _detection(
    "0.800 0.914 0.853",
    "0.535 0.472 0.502",
    "0.240 0.343 0.282",
    "0.767 0.657 0.708",
    "0.250 0.200 0.222",
    "0.321 0.514 0.396",
)
