"""Link each function name in the prose to its reference entry."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import analysis_lib as al

from ... import display
from .reference import get_public_functions

_CALL = re.compile(r"(?:(?:al|analysis_lib|show|display)\.)*(\w+)(?:\(.*)?", re.DOTALL)
_UNLINKABLE = (nodes.reference, nodes.title, addnodes.pending_xref, addnodes.desc_signature)


def link_function_names(app: Sphinx, doctree: nodes.document) -> None:
    """Link each inline literal that is a public function's name, or a call of it."""
    targets = {"InputError": "analysis_lib.InputError"}
    for module in (display, al):
        targets |= {name: f"{module.__name__}.{name}" for name in get_public_functions(module)}
    # In the docstring of a result, Sphinx would look for :func:`name` in the result's own module.
    for link in doctree.findall(addnodes.pending_xref):
        if link.get("reftype") == "func":
            link["reftarget"] = targets.get(link["reftarget"], link["reftarget"])
    for literal in list(doctree.findall(nodes.literal)):
        match = _CALL.fullmatch(literal.astext())
        if match and match[1] in targets and _is_linkable(literal):
            link = addnodes.pending_xref(
                "", literal.deepcopy(), refdomain="py", reftype="obj", reftarget=targets[match[1]]
            )
            literal.parent.replace(literal, link)


def _is_linkable(node: nodes.Node | None) -> bool:
    return node is None or (not isinstance(node, _UNLINKABLE) and _is_linkable(node.parent))
