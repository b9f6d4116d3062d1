"""The command line."""

from measure import timed
from store import MOST_QUERIES, Store, report

SINGLE_RUNS = 25
CHECK_LIST = "dibs check --file queries.txt > answers.txt"


def on_one_name(store: Store) -> None:
    taken = store.queries[0]
    jobs = {
        "check NAME": ["check", "wish{}"],
        "show": ["show", taken],
        "suggest": ["suggest", taken],
        "hold": ["hold", "wish{}", "--owner", "42"],
        "claim": ["claim", "wish{}", "--owner", "42"],
        "rename": ["rename", "wish{}", "better{}", "--owner", "42"],
        "release": ["release", "better{}", "--owner", "42"],
        "reserve": ["reserve", "brand{}*"],
        "reserve --list": ["reserve", "--list"],
        "reserve --remove": ["reserve", "--remove", "brand{}*"],
    }
    for job, words in jobs.items():
        commands = (
            [store.program, *(word.format(f"-{run}x") for word in words), "--store", store.path]
            for run in range(SINGLE_RUNS)
        )
        report(job, [timed(command) for command in commands])
    report("init", [timed([store.program, "init", "--store", store.folder / "new.db"])])
    report("plan", [timed([store.program, "plan", "--count", str(store.count)])])


def on_a_list(store: Store) -> None:
    job = f"check --file, {min(store.count, MOST_QUERIES):,} names"
    store.time(job, CHECK_LIST, status=1)
    store.verify_answers()
    store.time(f"{job}, --json", f"{CHECK_LIST} --json", status=1)
    patterns = "'staff*' '*official' '*support*' '*paypal*'"
    store.shell(f"dibs reserve {patterns}")
    store.time(f"{job}, four reserved patterns", CHECK_LIST, status=1)
    store.shell(f'for pattern in {patterns}; do dibs reserve --remove "$pattern"; done')


def with_each_index(store: Store) -> None:
    for index in ("none", "sorted", "hash", "bloom", "cuckoo"):
        check = f"{CHECK_LIST} --index {index}"
        if index != "none":
            forget = f"rm -f dibs.db.index-{index}"
            store.time(f"building --index {index}", f"dibs check x1 --index {index}", before=forget)
        store.time(f"check --file --index {index}", check, status=1)
        store.verify_answers()


def on_the_whole_store(store: Store) -> None:
    store.time("stats", "dibs stats")
    store.time("verify", "dibs verify")
    store.time("backup", "dibs backup copy.db", before="rm -f copy.db*")
    store.time("export", "dibs export > export.jsonl")
    store.time("import of that", "dibs import export.jsonl --store copy.db", before="rm copy.db*")
    more = store.generate(max(store.count // 10, 1))
    store.shell(f"{more} --absent > more.txt")
    store.time(
        "import of a tenth more",
        "dibs import more.txt --store copy.db",
        before="rm copy.db*; dibs backup copy.db",
    )
    store.shell("rm copy.db* export.jsonl more.txt")


def in_each_format(store: Store) -> None:
    quoted = r"""awk 'BEGIN { print "\"id\",\"username\"" } { printf "\"%d\",\"%s\"\n", NR, $0 }'"""
    formats = {
        "names.txt": ("cat", ""),
        "names.zst": ("zstd", ""),
        "utf16.txt": ("iconv -f UTF-8 -t UTF-16", ""),
        "names.jsonl": ("""sed 's/.*/{"username":"&","active":true}/'""", ""),
        "quoted.csv": (quoted, ""),
        "owners.csv": (quoted, "--owner-column id"),
    }
    for file, (convert, options) in formats.items():
        store.shell(f"{store.generate(store.count)} | {convert} > {file}")
        script = f"dibs import {file} {options}"
        store.time(script.removeprefix("dibs "), f"{script} --store copy.db", before="rm -f copy.db*")
        store.shell(f"rm {file} copy.db*")
