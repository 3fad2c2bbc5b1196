"""Render fields as Shiny inputs, and read their values back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from htmltools import Tag, TagList
from shiny import Inputs, ui

from .questions import Field
from .request import Values

_form_ids = count()


@dataclass(frozen=True)
class Form:
    """A set of inputs. Their ids are unique, so a replaced form's values are never read.

    A column's input value is its index in ``columns``: the browser sends no name.
    """

    fields: Sequence[Field]
    initial_values: Values = field(default_factory=dict)
    columns: Sequence[str] = ()
    form_id: int = field(default_factory=lambda: next(_form_ids))

    def get_input_id(self, name: str) -> str:
        return f"{name}_{self.form_id}"

    def render_fields(self, fields: Sequence[Field]) -> TagList:
        return TagList(
            *(
                ui.div(
                    self._render_input(form_field),
                    ui.div(form_field.hint, class_="hint") if form_field.hint else None,
                    class_="field",
                )
                for form_field in fields
            )
        )

    def read_values(self, inputs: Inputs) -> dict[str, str | list[str]] | None:
        """The value of each field, or None until the browser has sent them all."""
        values: dict[str, str | list[str]] = {}
        for form_field in self.fields:
            entry = inputs[self.get_input_id(form_field.name)]
            if not entry.is_set():
                return None
            if form_field.kind == "columns":
                values[form_field.name] = [self.columns[int(index)] for index in entry() or ()]
            elif form_field.kind == "column":
                values[form_field.name] = self.columns[int(entry())] if entry() else ""
            else:
                values[form_field.name] = str(entry()).strip()
        return values

    def _render_input(self, form_field: Field) -> Tag:
        input_id, label = self.get_input_id(form_field.name), form_field.label
        value = self.initial_values.get(form_field.name, form_field.default)
        if form_field.kind == "text":
            return ui.input_text(input_id, label, str(value), update_on="blur")
        if form_field.kind == "choice":
            return ui.input_select(input_id, label, dict(form_field.choices), selected=str(value))
        choices = {str(index): name for index, name in enumerate(self.columns)}
        if form_field.kind == "columns":
            return ui.input_checkbox_group(input_id, label, choices)
        selected = next((index for index, name in choices.items() if name == value), "")
        blank = {"": "Choose a column" if form_field.is_required else "None"}
        return ui.input_select(input_id, label, blank | choices, selected=selected)
