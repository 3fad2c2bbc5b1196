"""The ``study-table`` directive, which shows a stored study so that no page retypes its figures."""

from pathlib import Path

import pandas as pd
from docutils.parsers.rst.directives.tables import CSVTable


class StudyTable(CSVTable):  # type: ignore[misc]
    """A ``csv-table`` whose content has a line ``column: Heading`` for each column to show.

    A column of fractions is shown as percentages.
    """

    def get_csv_data(self) -> tuple[list[str], str]:
        headings = dict(line.split(": ", 1) for line in self.content if line.strip())
        path = Path(self.state.document.current_source).parent / self.options["file"]
        table = pd.read_csv(path)[list(headings)]
        for name, column in table.select_dtypes(float).items():
            table[name] = column.map("{:.1%}".format, na_action="ignore")
        self.options["header-rows"] = 1
        text = table.rename(columns=headings).to_csv(index=False, na_rep="–")
        return text.splitlines(), str(path)
