"""A fitted tree as boxes and arrows. It stands apart, since the command needs no `drawing`."""

from dataclasses import replace

from faultwise.drawing import Arrow, Box, Svg, draw_graph
from faultwise.indicators.trees.fitted import FittedTree


def draw_tree(fitted: FittedTree) -> Svg:
    """Each question with its indicator's formula, and each leaf with its labels."""
    formulas = {named.expression: repr(named) for named in fitted.indicators}
    nodes, boxes, arrows = [fitted.tree.root], [], []
    for number, node in enumerate(nodes):
        if node.question is None:
            labels = fitted.groups_of_leaves[node]
            title = " or ".join(fitted.labels[label] for label in labels)
            box = Box(str(number), title, [f"{node.counts.sum():,} rows"], tone="fault")
            boxes.append(replace(box, tone="healthy") if labels[0] == fitted.nominal else box)
            continue
        formula = formulas.get(node.question.indicator.expression)
        question = f"{fitted.question(node.question)}?"
        boxes.append(Box(str(number), question, [formula] if formula else [], tone="signal"))
        for answer, child in zip(("no", "yes"), node.children, strict=True):
            arrows.append(Arrow(str(number), str(len(nodes)), answer))
            nodes.append(child)
    return draw_graph(boxes, arrows)
