"""Which arguments a script needs."""

import pytest

from perfgate.project.discovery.arguments import required_arguments

OPTIONS = "p.add_argument('--op')\np.add_argument('--all', action='store_true')\nargs = p.parse_args()\n"
SCRIPTS = {
    "p.add_argument('-o', '--op', required=True)\np.add_argument('size')\np.parse_args()": ["--op", "size"],
    "p.add_argument('sizes', nargs='*')\np.add_argument('--op', required=False)\np.parse_args()": [],
    "p.add_argument('size')\np.parse_args(['1'])": [],
    "s = p.add_subparsers().add_parser('a')\ns.add_argument('size')\np.parse_args()": [],
    "p.add_subparsers(required=True)\np.parse_args()": ["a subcommand"],
    f"{OPTIONS}if args.all:\n    pass\nelif args.op is None:\n    p.error('no')": ["--op"],
    f"{OPTIONS}if not args.op and not args.all:\n    sys.exit(2)": ["--op or --all"],
    f"{OPTIONS}if args.all:\n    if not args.op:\n        p.error('no')": [],
    f"{OPTIONS}if args.all and not args.op:\n    p.error('no')": [],
    f"{OPTIONS}if args.op is None:\n    args.op = 'add'": [],
    "import click\n@click.command()\n@click.option('--op', required=True)\n@click.option('--n')\n"
    "@click.argument('size')\n@click.argument('rest', nargs=-1)\ndef main(): pass": ["--op", "size"],
    "import click\n@click.group()\ndef main(): pass": ["a subcommand"],
    "import typer\ndef main(c: typer.Context, size: int, op_name=typer.Option(...), n=typer.Option(1), m=2): pass\n"
    "typer.run(main)": ["size", "--op-name"],
    "import typer\n@app.command()\ndef main(op: Annotated[str, typer.Option()] = 'add'): pass": [],
    "import typer\n@app.command()\ndef a(): pass\n@app.command()\ndef b(): pass": ["a subcommand"],
    "size = int(sys.argv[1])": ["sys.argv[1]"],
    "size = int(sys.argv[1]) if len(sys.argv) > 1 else 8": [],
    "def broken(": [],
}


@pytest.mark.parametrize("source", SCRIPTS, ids=range(len(SCRIPTS)))
def test_required_arguments(tmp_path, source):
    (tmp_path / "bench.py").write_text(source)
    assert required_arguments(tmp_path / "bench.py") == SCRIPTS[source]
