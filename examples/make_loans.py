"""Write loans.csv and new_loans.csv: synthetic applicants, sampled from the formula below."""

from pathlib import Path

import numpy as np
import polars as pl

rng = np.random.default_rng(7)
row_count = 820
age = rng.integers(21, 70, row_count)
employment = rng.choice(["salaried", "self-employed", "none"], row_count, p=[0.65, 0.25, 0.1])
income = rng.lognormal(10.3 + 0.008 * age - 0.6 * (employment == "none"), 0.35).round(-2)
debt_ratio = rng.beta(2.5, 5, row_count).round(2)
late_payments = rng.poisson(0.3 + 2 * debt_ratio).clip(0, 4)
home = rng.choice(["rent", "mortgage", "own"], row_count, p=[0.45, 0.35, 0.2])

log_odds = 3.6 + 2.2 * np.log(income / 42_000) - 9 * debt_ratio - 0.9 * late_payments
log_odds += 1.2 * (home != "rent") + 0.9 * (employment == "salaried")
repaid = rng.random(row_count) < 1 / (1 + np.exp(-log_odds))

table = pl.DataFrame(
    {
        "age": age,
        "income": pl.Series(income.astype(int)).scatter(rng.choice(row_count, 25), None),
        "debt_ratio": debt_ratio,
        "late_payments": late_payments,
        "employment": employment,
        "home": home,
        "defaulted": np.where(repaid, "no", "yes"),
    }
)
table.head(800).write_csv(Path(__file__).with_name("loans.csv"))
table.tail(20).drop("defaulted").write_csv(Path(__file__).with_name("new_loans.csv"))
