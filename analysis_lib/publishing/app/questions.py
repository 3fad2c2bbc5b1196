"""The questions that the app offers, each a chapter and a list of form fields, and its examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Field:
    """A form control for one chapter parameter. Its value is text, as on the command line."""

    name: str
    label: str
    kind: Literal["column", "columns", "choice", "text"] = "column"
    hint: str = ""
    is_required: bool = False
    default: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The label of each value, if ``kind`` is ``"choice"``."""


@dataclass(frozen=True)
class Question:
    """A chapter as the app presents it."""

    chapter: str
    title: str
    description: str
    fields: tuple[Field, ...]
    advanced_fields: tuple[Field, ...]
    summary_table: tuple[str, str] | None = None
    """The attribute and the label of a table to download besides the result's ``estimates``."""
    result_variable: str = "analysis"
    """The name of the result in the chapter's code."""

    @property
    def all_fields(self) -> tuple[Field, ...]:
        return self.fields + self.advanced_fields


@dataclass(frozen=True)
class Example:
    """A bundled data set, with a question and the values of its fields."""

    title: str
    dataset: str
    chapter: str
    values: Mapping[str, str]


BY = Field("by", "Analyse each group separately", hint="Such as a site, a product or a region.")
"""The only field that is not a chapter parameter: it is the option ``--by``."""

_X = Field("x", "Time, dose or other x", is_required=True)
_TIME = Field("x", "Time", is_required=True)
_Y = Field("y", "Response", is_required=True)
_COVARIATES = Field("covariates", "Other columns to allow for", "columns")
_WHERE = Field("where", "Use only rows where", "text", "For example: depth < 20, site == north")
_PERIOD = Field(
    "period", "Seasonal cycle", "text", "auto, none, or a length (days, for dates).", default="auto"
)
_SHAPE = Field(
    "shape",
    "Shape",
    "choice",
    default="line-line",
    choices={
        "line-line": "Any slopes",
        "line-threshold": "Ends flat",
        "threshold-line": "Starts flat",
        "quadratic-threshold": "Curves to a plateau",
    },
)
_LABELS = (
    Field("x_label", "Label of the x axis", "text"),
    Field("y_label", "Label of the y axis", "text"),
)
_SEED = Field("seed", "Random seed", "text", "One seed always gives one answer.", default="1")
_FAMILIES = {"gaussian": "Measurements", "poisson": "Counts", "binomial": "Cases out of a total"}
_DENOMINATORS = (
    Field("exposure", "Population at risk", hint="For counts."),
    Field("trials", "Total", hint="For cases out of a total."),
)
_YES_NO = {"true": "Yes", "false": "No"}

_BREAKPOINT = Question(
    "breakpoint",
    "A break",
    "Does the trend change, and where?",
    (_X, _Y, BY),
    (
        _WHERE,
        _COVARIATES,
        _SHAPE,
        Field("family", "The response is", "choice", choices={"": "Judged from data"} | _FAMILIES),
        *_DENOMINATORS,
        Field("weights", "Weights", hint="Inversely proportional to the variance."),
        Field("groups", "Batch", hint="Rows of one batch share an error."),
        _PERIOD,
        *_LABELS,
        _SEED,
    ),
)
_RATES = Question(
    "rates",
    "A rate",
    "When did it turn, and how fast?",
    (
        Field("x", "Year", is_required=True),
        Field("y", "Rate or count", is_required=True),
        Field("exposure", "Population", hint="If the response is a count."),
        Field("standard_errors", "Standard error", hint="If the response is a rate that has one."),
        BY,
    ),
    (
        _WHERE,
        Field("n_knots", "Number of joinpoints", "text", "Leave it empty to let the data choose."),
        Field("max_knots", "Most joinpoints to consider", "text"),
        Field("exclude", "Years to leave out", "text", "For example: 2020, 2021"),
        Field("jump", "Changes of coding", "text", "The first year after each."),
        _COVARIATES,
        *_LABELS,
        _SEED,
    ),
    ("segments", "Percent changes"),
    result_variable="trend",
)
_INTERVENTION = Question(
    "intervention",
    "An intervention",
    "What changed after a known date?",
    (
        _TIME,
        _Y,
        Field(
            "start",
            "First time under the intervention",
            "text",
            "A number, or a date such as 2020-03-01.",
            is_required=True,
        ),
        Field("control", "Comparison series", hint="One that the intervention did not affect."),
    ),
    (
        _WHERE,
        _COVARIATES,
        Field("log", "Changes are proportional", "choice", default="false", choices=_YES_NO),
        Field("slope_change", "The slope may change", "choice", default="true", choices=_YES_NO),
        Field(
            "phase_in", "Phase-in", "text", "The number of time points to leave out.", default="0"
        ),
        Field("family", "The response is", "choice", default="gaussian", choices=_FAMILIES),
        *_DENOMINATORS,
        Field("control_size", "Population or total of the comparison series"),
        _PERIOD,
        *_LABELS,
        _SEED,
    ),
    ("effects", "Effects"),
    result_variable="result",
)
_REPEATED_MEASURES = Question(
    "repeated_measures",
    "Repeated measures",
    "Where do many subjects’ series bend?",
    (
        _X,
        _Y,
        Field("subject", "Subject", hint="Such as a patient or a plot.", is_required=True),
        Field("group", "Compare the knots of", hint="Groups of subjects, such as treatments."),
    ),
    (
        _COVARIATES,
        _SHAPE,
        Field(
            "random_slope", "A slope for each subject", "choice", default="true", choices=_YES_NO
        ),
        Field("random_knot", "A knot for each subject", "choice", default="false", choices=_YES_NO),
        *_LABELS,
    ),
)
QUESTIONS = {q.chapter: q for q in (_BREAKPOINT, _RATES, _INTERVENTION, _REPEATED_MEASURES)}

EXAMPLES = {
    "speeds": Example(
        "Winning speeds at Indianapolis",
        "indy500",
        "breakpoint",
        {"x": "year", "y": "speed"},
    ),
    "lungs": Example(
        "Lung growth in girls and boys", "fev", "breakpoint", {"x": "age", "y": "fev", "by": "sex"}
    ),
    "cancer": Example(
        "Colorectal cancer incidence",
        "colorectal_incidence",
        "rates",
        {
            "x": "year",
            "y": "rate",
            "standard_errors": "se",
            "where": "sex == both",
            "max_knots": "3",
        },
    ),
    "seatbelts": Example(
        "Britain’s seat-belt law",
        "seatbelts",
        "intervention",
        {"x": "month", "y": "drivers", "start": "1983-02-01", "log": "true"},
    ),
    "milk": Example(
        "Milk protein on three diets",
        "milk_protein",
        "repeated_measures",
        {"x": "week", "y": "protein", "subject": "cow", "group": "diet"},
    ),
}

_DETECT = {"": "Detect"}
READER_FIELDS = (
    Field("sheet", "Sheet", "text"),
    Field("header_row", "Row of column names", "text", "0 if there is none."),
    Field("missing", "Codes for no value", "text", "For example: -999, n.d."),
    Field("skip_rows", "Rows to skip", "text", "For example: 2, 15"),
    Field("as_text", "Columns of labels", "text", "They are kept as they are written."),
    Field("decimal", "Decimal mark", "choice", choices=_DETECT | {".": "Point", ",": "Comma"}),
    Field(
        "date_order",
        "Order of dates",
        "choice",
        choices=_DETECT | {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"},
    ),
    Field(
        "date_unit",
        "Codes such as 202401",
        "choice",
        choices=_DETECT
        | {unit: f"{unit.title()}s" for unit in ("day", "week", "month", "quarter", "number")}
        | {"half": "Half-years"},
    ),
    Field(
        "summary_rows",
        "Rows that may be totals",
        "choice",
        choices=_DETECT | {"skip": "Skip", "keep": "Keep"},
    ),
    Field("encoding", "Text encoding", "text", "For example: cp1252"),
)
"""A field for each option of ``read_table``."""
