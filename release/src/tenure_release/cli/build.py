"""`tenure-release build`."""

from argparse import ArgumentParser, Namespace

from tenure_release.build.cache import Cache
from tenure_release.cli import options
from tenure_release.output.console import show, size_text, table
from tenure_release.pipeline import build_audited
from tenure_release.settings.project import load_project, select


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_engine(parser)
    options.add_variants(parser, "build")
    parser.add_argument("--gpu", action="store_true", help="build only GPU variants")
    parser.add_argument(
        "--no-cache", action="store_true", help="build and audit even if nothing has changed"
    )


def run(args: Namespace) -> int:
    project = load_project(args.project)
    choices = tuple(each for each in project.targets if each.gpu_architectures or not args.gpu)
    targets = select(choices, args.variants, "GPU variant" if args.gpu else "variant")
    out, cache = options.dist_folder(args), Cache(enabled=not args.no_cache)
    engine = options.chosen_engine(args, project)
    files = build_audited(project, targets, out, engine=engine, cache=cache)
    show(table(("file", "size"), [(str(file), size_text(file.stat().st_size)) for file in files]))
    return 0
