"""A grown tree as boxes and arrows."""

from dataclasses import replace

from faultwise.drawing import Arrow, Box, Svg, draw_graph
from faultwise.indicators.trees.wording import Reading


def draw_tree(reading: Reading) -> Svg:
    """Each question with its indicator's formula, and each leaf with its labels."""
    formulas = {named.expression: repr(named) for named in reading.indicators}
    nodes, boxes, arrows = [reading.tree.root], [], []
    for number, node in enumerate(nodes):
        if node.question is None:
            labels = reading.groups_of_leaves[node]
            title = " or ".join(reading.labels[label] for label in labels)
            box = Box(str(number), title, [f"{node.counts.sum():,} rows"], tone="fault")
            boxes.append(replace(box, tone="healthy") if labels[0] == reading.nominal else box)
            continue
        formula = formulas.get(node.question.indicator.expression)
        question = f"{reading.question(node.question)}?"
        boxes.append(Box(str(number), question, [formula] if formula else [], tone="signal"))
        for answer, child in zip(("no", "yes"), node.children, strict=True):
            arrows.append(Arrow(str(number), str(len(nodes)), answer))
            nodes.append(child)
    return draw_graph(boxes, arrows)
