"""`faultwise demo`: simulate a plant, fit a model and diagnose a new run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from faultwise.cli.diagnose import case_lines
from faultwise.cli.terminal import progress_bar, say


def add_demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="faultwise-demo",
        metavar="DIR",
        help="the folder for the logs, the model and the report (default: faultwise-demo)",
    )
    parser.add_argument(
        "--plant",
        choices=("two-tank", "turbine", "pump"),
        default="two-tank",
        help="two tanks with labelled faults (the default), a wind turbine with healthy logs and "
        "an ontology, or a pump with healthy logs and rules",
    )


def run_demo(arguments: Namespace) -> None:
    from faultwise.diagnoser import Diagnoser
    from faultwise.logs import write_table
    from faultwise.plants.examples import write_example
    from faultwise.report import write_report

    folder = Path(arguments.output)
    model_file, table_file, page_file = (
        folder / f"{arguments.plant}{end}" for end in (".fw", "-diagnosis.csv", "-report.html")
    )
    example = write_example(arguments.plant, folder)
    say(f"{example.story}\nThe first run after an install also compiles, which takes a while.\n")
    with progress_bar() as progress:
        model = Diagnoser().fit(example.training, progress=progress, **example.options)
    model.save(model_file)
    say(f"{model}\n\nWhat happened in a new run:\n" + "\n".join(example.truth))
    found = model.examine(example.new_run, expected=True)
    write_table(found.table(), table_file)
    write_report(found, page_file, title=example.new_run.name)
    say("\nWhat Faultwise says:\n" + "\n".join(case_lines(found)))
    flags = " ".join(f"--{name} {value}" for name, value in example.options.items())
    say(
        f"\nThe files are in {folder}. To do the same yourself:\n"
        f"  faultwise fit {example.training} {flags} -o {model_file}\n"
        f"  faultwise diagnose {model_file} {example.new_run} -o {table_file} "
        f"--report {page_file}\n\nOpen the report in a browser: {page_file.resolve().as_uri()}"
    )
