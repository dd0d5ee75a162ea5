"""See a value's flat list of leaves as a tree, with each mapping's items in the order that the user's had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from snapshot.values.paths import part_path
from snapshot.values.tree import Leaf, is_inside


@dataclass(eq=False)
class Node:
    leaf: Leaf
    parent: "Node | None" = field(repr=False)
    children: dict[str, "Node"] = field(default_factory=dict)  # By path.

    def part(self, name: str) -> "Node | None":
        return self.children.get(part_path(self.leaf.path, name))

    def text_of(self, name: str) -> str | None:
        """Return a part that is a text, such as the unit."""
        part = self.part(name)
        return part.leaf.text() if part and part.leaf.kind == "text" else None

    def items(self) -> list["Node"]:
        """Return the children that are no parts, such as the columns of a table."""
        parts = part_path(self.leaf.path, "")
        return [child for path, child in self.children.items() if not path.startswith(parts)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


def nodes_of(leaves: Sequence[Leaf]) -> dict[str, Node]:
    """Return the node of each path. The first leaf must hold the others."""
    nodes: dict[str, Node] = {}
    parent: Node | None = None
    for leaf in leaves:
        while parent and not is_inside(leaf.path, parent.leaf.path):
            parent = parent.parent
        node = nodes[leaf.path] = Node(leaf, parent)
        if parent:
            parent.children[leaf.path] = node
        parent = node
    for node in nodes.values():
        if order := node.leaf.order:
            if sorted(order) != list(range(len(node.children))):
                raise ValueError("the order of a mapping in it does not fit its keys")
            children = list(node.children.items())
            node.children = dict(children[position] for position in order)
    return nodes


def in_own_order(leaves: Sequence[Leaf]) -> Sequence[Leaf]:
    """Return the leaves in the order of the user's object, not in the sorted one that digests are taken of."""
    if not any(leaf.order for leaf in leaves):
        return leaves
    return [node.leaf for node in nodes_of(leaves)[leaves[0].path].walk()]
