"""find_knots with random terms, against profiles over lme4 and over fit_mixed."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al
from benchmarks.studies._subjects import simulate_subjects

# From R: lme4's lmer(y ~ time + h + <term>, REML = FALSE) with h = pmax(time - knot, 0), minimised
# over every value of time and, with optimize(), within the gaps. The seed is the row's index.
LME4_PROFILES = [
    ("balanced", 12, 0.3, "(time | id)", 4.350276106, 387.315902591, False),
    ("unbalanced", 12, 0.3, "(time | id)", 4.091907845, 259.966277358, False),
    ("dropout", 15, 0.3, "(time | id)", 3.0, 435.0042639, False),
    ("staggered", 10, 0.3, "(1 | id)", 3.5, 351.7055776, False),
    ("balanced", 6, 0.0, "(time | id)", 4.0, 179.5759357, True),
    ("dropout", 8, 0.0, "(time | id)", 5.0, 171.974978, False),
    ("unbalanced", 8, 0.2, "(time || id)", 4.0, 181.2764225, False),
]
FORMULA = "y ~ time + (1 | id)"


def simulate_bend(seed, subject_count=10, change=0.4, **options):
    rng = np.random.default_rng(seed)
    return simulate_subjects(rng, subject_count, lambda t: change * (t - 4.3).clip(0), **options)


def compute_loglik(formula, table):
    return al.fit_mixed(formula, table, reml=False).loglik


@pytest.mark.parametrize(("seed", "reference"), list(enumerate(LME4_PROFILES)))
def test_find_knots_matches_lme4_profile(seed, reference):
    schedule, subject_count, slope_sd, term, knot, deviance, is_singular = reference
    table = simulate_bend(seed, subject_count, schedule=schedule, slope_sd=slope_sd)
    fit = al.find_knots(f"y ~ time + {term}", table)

    assert fit.knots[0] == pytest.approx(knot, abs=1e-3)  # both optimisers stop near 1e-4
    assert -2 * fit.loglik == pytest.approx(deviance, abs=1e-5)
    assert fit.singular == is_singular


def test_find_knots_is_optimal_when_distinct_x_exceed_grid_size():
    table = simulate_bend(1, 16)
    table["time"] += np.random.default_rng(2).uniform(-0.5, 0.5, len(table))
    fit = al.find_knots(FORMULA, table)
    exhaustive = al.find_knots(FORMULA, table, candidates=np.linspace(-0.5, 9.5, 1500))

    assert exhaustive.loglik - 1e-6 <= fit.loglik < exhaustive.loglik + 0.01
    formula = f"{FORMULA} + hinge(time, {fit.knots[0]!r})"
    assert fit.loglik == pytest.approx(compute_loglik(formula, table))


def test_random_slope_change_maximises_likelihood_of_fit_mixed():
    rng = np.random.default_rng(3)
    changes = rng.normal(1, 0.8, (12, 1))
    table = simulate_subjects(rng, 12, lambda time: changes * (time - 4.3).clip(0))
    fit = al.find_knots(FORMULA, table, random_slope_change=True)
    template = "y ~ time + hinge(time, {0!r}) + (hinge(time, {0!r}) | id)"
    at_knot = al.fit_mixed(template.format(fit.knots[0]), table, reml=False)

    assert fit.loglik == pytest.approx(at_knot.loglik)
    assert fit.variances["sd"].to_numpy() == pytest.approx(at_knot.variances["sd"], rel=1e-4)
    assert fit.predict(table) == pytest.approx(at_knot.predict(), abs=1e-5)
    for knot in (2.0, 3.5, fit.knots[0] - 0.02, fit.knots[0] + 0.02, 6.0):
        assert compute_loglik(template.format(knot), table) < fit.loglik


def test_two_knots_are_optimal_against_finer_grid():
    rng = np.random.default_rng(4)
    table = simulate_subjects(rng, 8, lambda time: 1.5 * time.clip(2.6, 6.2))
    fit = al.find_knots(FORMULA, table, n_knots=2)
    on_grid = al.find_knots(FORMULA, table, n_knots=2, candidates=np.arange(1, 8.1, 0.2))

    assert fit.loglik >= on_grid.loglik - 1e-6
    assert fit.knots == pytest.approx(on_grid.knots, abs=0.2)


def test_step_matches_exhaustive_search():
    table = simulate_subjects(np.random.default_rng(5), 8, lambda time: 2.0 * (time > 5))
    template = FORMULA + " + hinge(time, {0}) + I(1 * (time > {0}))"
    logliks = {knot: compute_loglik(template.format(knot), table) for knot in range(1, 8)}
    fit = al.find_knots(FORMULA, table, jumps=True)

    assert fit.knots == (max(logliks, key=logliks.get),)
    assert fit.loglik == pytest.approx(max(logliks.values()))


def test_plateau_with_balanced_random_blocks_has_knot_of_fixed_blocks(load_case):
    table, shape = load_case("fertiliser"), "quadratic-threshold"
    fit = al.find_knots("quadratic_plateau ~ nitrogen + (1 | block)", table, shape=shape)

    assert fit.knots[0] == pytest.approx(167.965, abs=0.01)


@pytest.mark.parametrize("terms", ["(1 | group/id)", "(1 | id) + (1 | item)"])
def test_nested_and_crossed_terms_match_fit_mixed(terms):
    table = simulate_bend(6, 12, change=1.0)
    table = table.assign(group=table["id"] % 4, item=(table["id"] + table["time"]) % 5)
    fit = al.find_knots(f"y ~ time + {terms}", table)
    at_knot = al.fit_mixed(f"y ~ time + hinge(time, {fit.knots[0]!r}) + {terms}", table, reml=False)

    assert fit.params.to_numpy() == pytest.approx(at_knot.params.to_numpy(), abs=1e-6)
    assert fit.estimates.loc["slope 1", "estimate"] == pytest.approx(fit.params["time"])


def test_fit_is_invariant_to_row_order_labels_and_dates():
    table = simulate_bend(7, change=1.0, schedule="unbalanced")
    start = pd.Timestamp("2024-03-01")
    changed = table.assign(time=start + pd.to_timedelta(table["time"], "D"), id=-table["id"])
    changed = pd.concat([changed, changed[:1].assign(y=np.nan)]).sample(frac=1, random_state=0)
    fit, dated = al.find_knots(FORMULA, table), al.find_knots(FORMULA, changed)

    assert (dated.knots[0] - start) / pd.Timedelta(days=1) == pytest.approx(fit.knots[0], abs=1e-3)
    assert dated.n_dropped == 1
    slopes = dated.estimates.loc["slope 2"].astype(float)
    assert slopes.to_numpy() == pytest.approx(fit.estimates.loc["slope 2"], rel=1e-3)
    assert dated.residuals == pytest.approx((changed["y"] - dated.predict(changed)).dropna())


def test_cross_validate_refits_knot_without_each_subject():
    table = simulate_bend(8, 6, change=2.0)
    options = {"groups": "id", "folds": "loo"}
    bend = al.cross_validate(lambda rows: al.find_knots(FORMULA, rows), table, **options)

    errors = [
        rows["y"] - al.find_knots(FORMULA, table.drop(rows.index)).predict(rows["time"])
        for _, rows in table.groupby("id")
    ]
    assert bend.rmse == pytest.approx(np.sqrt(np.mean(np.square(np.concatenate(errors)))))
    assert bend.r2 > al.cross_validate(FORMULA, table, **options).r2


@pytest.mark.parametrize(
    ("query", "formula", "options", "message"),
    [
        ("id < 2", FORMULA, {}, "at least 3 subjects, and the data have 2"),
        ("id < 3", "y ~ time + (time | id)", {"random_slope_change": True}, "at least 4 subjects"),
        ("time < 3", FORMULA, {}, "at least 4 distinct values of 'time', and there are 3"),
        ("(time + id) % 5 == 0", "y ~ time + (time | id)", {}, "at least 3 rows from a subject"),
        ("id >= 0", FORMULA, {"search_range": (8.5, 20)}, "search_range leaves no position"),
        ("id >= 0", FORMULA, {"n_knots": 4}, "limited to 3"),
        ("id >= 0", FORMULA, {"weights": "time"}, "weights cannot be used with random terms"),
        ("id >= 0", "y ~ time", {"random_slope_change": True}, "needs a random term"),
        ("id >= 0", "y ~ (time | id)", {}, "must be the x that bends"),
    ],
)
def test_find_knots_errors_state_minimum_requirements(query, formula, options, message):
    with pytest.raises(al.InputError, match=message):
        al.find_knots(formula, simulate_bend(9).query(query), **options)
