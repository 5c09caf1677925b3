"""Labels, between Ingot's descriptions and upstreams that number their classes from 0."""

import re

from converter.checks import Refusal, Tree, integer, listed, short_list, shown
from converter.request import Request

HIGHEST = 65535


def members(name: str, value: object) -> list[int]:
    items = value if isinstance(value, list | tuple) else [value]
    numbers = (int(item) if isinstance(item, str) and item.isdigit() else item for item in items)
    return [integer(f"label {shown(name)}", item, 0, HIGHEST) for item in numbers]


def has_regions(labels: Tree) -> bool:
    return any(isinstance(value, list) for value in labels.values())


def classes(labels: Tree) -> Tree:
    return {name: value for name, value in labels.items() if name != "ignore"}


def output_count(labels: Tree) -> int:
    return len(classes(labels)) - has_regions(labels)  # regions have no background output


def values_in(labels: Tree) -> list[int]:
    return sorted({v for name, value in classes(labels).items() for v in members(name, value)})


def from_nnunet(dataset: Tree) -> Tree:
    """Returns the description's `labels` and `regions_class_order` for a dataset.json."""
    cure = "Correct dataset.json"
    given = {name: members(name, value) for name, value in dataset["labels"].items()}
    if given.get("background") != [0]:
        raise Refusal(f'its labels lack "background": 0. {cure}')
    labels: Tree = {"background": 0}
    for name, values in given.items():
        if len(set(values)) != len(values) or not values:
            raise Refusal(f"its label {shown(name)} is {shown(values)}. List each value once")
        # Ingot would take these for the two special labels, and nnU-Net does not.
        plain = re.sub(r"[ _-]", "", name).lower()
        if plain in ("ignore", "background") and name != plain:
            raise Refusal(f"has a class named {shown(name)}. Rename it in dataset.json")
        if values != [0]:
            labels[name] = values[0] if len(values) == 1 else values
    values = values_in(labels)
    if len(values) < 2 or labels.get("ignore", values[-1] + 1) != values[-1] + 1:
        raise Refusal(f'its labels need a class, and any "ignore" right after the last. {cure}')
    if not has_regions(labels):
        if values != list(range(len(classes(labels)))):
            raise Refusal(f"its labels are not 0, 1, 2 and so on, each with one name. {cure}")
        return {
            "labels": dict(sorted(labels.items(), key=lambda i: i[1])),
            "regions_class_order": [],
        }
    order = listed("regions_class_order", dataset["regions_class_order"], output_count(labels))
    if not set(painted := members("regions_class_order", order)) <= set(values):
        raise Refusal(f"its regions_class_order has a value that is in no region. {cure}")
    return {"labels": labels, "regions_class_order": painted}


def for_upstream(labels: Tree) -> Tree:
    """Numbers the classes from 0. Regions keep their values, which nnU-Net takes from a table."""
    values = values_in(labels)
    result = classes(labels)
    if not has_regions(labels):
        result = {name if v else "background": values.index(v) for name, v in result.items()}
    if "ignore" in labels:
        result["ignore"] = values_in(result)[-1] + 1
    return result


def check_gaps(labels: Tree, request: Request) -> None:
    values = values_in(labels)
    moved = [f"{value} as {index}" for index, value in enumerate(values) if value != index]
    if has_regions(labels) or not moved:
        return
    if not request.renumber_labels:
        raise Refusal(
            f"its labels have gaps, and upstream would write {short_list(moved)}. "
            "Pass --renumber-labels to accept that"
        )
    request.notes.append(f"upstream will write label {', '.join(moved)}")
