"""Sizes beyond which a job is refused at once, instead of exhausting time or memory."""

MAX_FILE_BYTES = 1_000_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS_IN_FILE = 16_384
MAX_CELLS = 200_000_000
MAX_COLUMNS_IN_MODEL = 1_000
MAX_MODEL_MATRIX_ELEMENTS = 60_000_000  # rows times columns; a fit holds several copies
MAX_ROWS_WITH_COVARIANCE = 10_000
MAX_ROWS_WITH_TIME_OR_GROUPS = 50_000
MAX_KNOWN_KNOTS = 100
MAX_INTERVENTION_ROWS = 100_000
MAX_PROFILE_ELEMENTS = 50_000_000  # other shapes, families, losses: rows times columns times knots²
MAX_DETECTED_CHANGES = 100
MAX_DETECTION_ROWS = 1_000_000
MAX_SEARCHED_KNOTS = 30
MAX_SEARCH_ELEMENTS = 20_000_000  # for four or more knots: rows times (2 + covariates + 2 knots)
MAX_EXACT_BEND_CANDIDATES = 2_000  # beyond these two, the search is coarse to fine and not refused
MAX_EXACT_STEP_CANDIDATES = 10_000
MAX_THREE_KNOT_CANDIDATES = 200_000  # distinct values of x, or candidates
MAX_BOUND_ELEMENTS = 2_000_000  # for two or three knots: distinct x values times (3 + covariates)
# After the sum of these, branch and bound stops and another search finishes the job.
MAX_BOXES, MAX_BOXES_PER_VALUE = 1_000_000, 100
MAX_NUMBERS_IN_MIXED_FIT = 250_000_000
MAX_ROWS_WITH_RANDOM_TERMS = 200_000  # in a knot search
MAX_KNOTS_WITH_RANDOM_TERMS = 3
MAX_ROWS_WITH_RANDOM_KNOT = 20_000  # subjects times the most rows of any one
MAX_EFFECTS_IN_SUBJECT = 2_000  # random effects that are crossed, or nested in one subject
MAX_RATE_PERIODS = 2_000  # distinct values of x in analyse_rates, each of which may be a knot
MAX_JOINPOINTS = 10
MAX_COMPARED_GROUPS = 12  # in compare_knots, which gives an interval for every pair
MAX_PREDICTIONS = 100_000_000  # in a cross-validation: rows times repeats
MAX_RESAMPLES = 100_000_000
MAX_GROUPS = 100_000
MAX_WORKERS = 256
