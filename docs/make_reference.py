"""Write reference.md from the library's signatures and docstrings: python docs/make_reference.py

A class's public members are those that its docstring lists under Attributes and Methods. Its constructor is public if
the docstring has Parameters.
"""

import inspect
import re
from pathlib import Path

import retinalign as ra

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Every public name of `import retinalign as ra`. `help(ra.register)` and the like give the parameters and the result of
each, with their units, and [Library](library.md) is the guide. A class without parentheses is made by the library.
`docs/make_reference.py` writes this page.
"""
OPTIONS = "The fields of `Settings`, which `register`, `capture` and `cross` take too. See also [Methods](methods.md)."
GROUPS = {
    "Registering a pair": "register assess Settings Region Result Run Verdict Assessment Survey Progress Plot",
    "Images": "load_image Image Scan ImageFacts Patient PreparedImage sample_pair SimulatedPair",
    "Mappings": "Mapping Transform",
    "An eye": "align_eye AlignedEye Change Viewport",
    "Exporting and warping": "export_result read_result warp_image warp_file read_layer Corrections",
    "Ground truth": "read_landmarks write_landmarks fit_landmarks Landmark LandmarkFit GroundTruth TransformErrors",
    "Projects": "read_project write_project Project Origin Eye EyeImage ImageLink Pair Annotation Agreement",
    "Estimators on plain arrays": "bin_count joint_distribution similarity similarity_surface",
    "Capture maps": "capture Capture run_capture_study CaptureStudy CaptureRow",
    "Your own methods": "add_rule add_estimator add_measure",
    "Studies": (
        "run_study read_study find_pairs simulated_pairs cross other_tool Study Row StudyPair Pairing StudyProgress"
    ),
    "Errors and the version": "RetinalignError __version__",
}


def entries(documented: object, *headings: str) -> list[tuple[str, str, str]]:
    """The names, the type and the description of each entry in these sections of a numpydoc docstring."""
    parts = re.split(r"^(.+)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.MULTILINE)
    text = "".join(body for heading, body in zip(parts[1::2], parts[2::2], strict=True) if heading in headings)
    return re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n .*)*)", text, re.MULTILINE)


def listed(documented: object, *headings: str) -> list[str]:
    return [name.lstrip("*") for names, _, _ in entries(documented, *headings) for name in names.split(", ")]


def signature(function: object) -> inspect.Signature:
    """Without annotations or `self`, and with "..." for a default that is not a plain value."""

    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        is_plain = default is parameter.empty or isinstance(default, str | int | float | tuple | None)
        return parameter.replace(annotation=parameter.empty, default=default if is_plain else ...)

    parameters = inspect.signature(function).parameters
    return inspect.Signature([plain(each) for name, each in parameters.items() if name != "self"])


def row(name: str, value: object) -> str:
    summary = " ".join(inspect.getdoc(value).partition("\n\n")[0].split())
    if not inspect.isclass(value) or listed(value, "Parameters"):
        name += str(signature(value)).replace("Ellipsis", "...").replace("'", '"')
    if attributes := listed(value, "Attributes"):
        summary += f" Has {', '.join(f'`{each}`' for each in attributes)}."
    return f"| `{name}` | {summary} |"


def reference() -> str:
    lines = [INTRODUCTION.rstrip()]
    for task, names in GROUPS.items():
        lines += ["", f"## {task}", "", "| Name | Summary |", "|---|---|"]
        for name in names.split():
            value = getattr(ra, name)
            if name == "__version__":
                lines.append(f"| `{name}` | The release, as a string. |")
            else:
                lines.append(row(name, value))
                lines += [row(f"{name}.{each}", getattr(value, each)) for each in listed(value, "Methods")]
    lines += ["", "## Options", "", OPTIONS, "", "| Option | Values | Meaning |", "|---|---|---|"]
    for names, kind, text in entries(ra.Settings, "Parameters"):
        lines.append(f"| `{names.replace(', ', '`, `')}` | {kind} | {' '.join(text.split())} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
