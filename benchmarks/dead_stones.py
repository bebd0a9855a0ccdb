"""`final_score` against GNU Go's verdict on its own games, which it ends with the dead stones on the board.

python benchmarks/dead_stones.py FOLDER GAMES RUN

The games are kept in FOLDER, so that other runs can be judged on them too.
"""

import itertools
import re
import subprocess
import sys
from pathlib import Path

GNU_GO = "gnugo --mode gtp --boardsize 9 --komi 7.5 --chinese-rules --never-resign --level 5".split()  # noqa: SIM905


def answers(command, lines):
    said = subprocess.run(command, input="\n".join([*lines, ""]), capture_output=True, text=True, check=True)
    return [answer[1:].strip() for answer in said.stdout.split("\n\n")[:-1]]


def new_game(seed):
    """As SGF, with the verdict as its result, and the dead stones in a comment."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*GNU_GO, "--seed", str(seed + 1)], **pipes) as engine:

        def ask(line):
            print(line, file=engine.stdin)
            return " ".join("".join(iter(engine.stdout.readline, "\n")).split()[1:])

        moves = []
        while moves[-2:] != ["", ""]:
            vertex = ask(f"genmove {'bw'[len(moves) % 2]}")
            moves.append(
                ""
                if vertex == "PASS"
                else "abcdefghi"["ABCDEFGHJ".index(vertex[0])] + "ihgfedcba"[int(vertex[1]) - 1]
            )
        verdict = f"RE[{ask('final_score')}]C[{ask('final_status_list dead')}]"
    return (
        f"(;SZ[9]KM[7.5]{verdict}" + "".join(f";{'BW'[n % 2]}[{move}]" for n, move in enumerate(moves)) + ")"
    )


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    different = {}
    for seed in itertools.count():  # GNU Go often repeats a game
        if not (file := folder / f"{seed}.sgf").exists():
            file.write_text(new_game(seed))
        different.setdefault(file.read_text(), file)
        if len(files := [*different.values()]) == int(sys.argv[2]):
            break
    lines = [line for file in files for line in (f"loadsgf {file}", "final_score", "final_status_list dead")]
    ours = answers([sys.executable, "-m", "playmesh", "gtp", "--run-dir", sys.argv[3]], lines)
    theirs = [re.search(r"RE\[(.*?)\]C\[(.*?)\]", file.read_text()).groups() for file in files]
    agreed = {"winner": 0, "score": 0, "dead stones": 0}
    for file, score, dead, (verdict, listed) in zip(files, ours[1::3], ours[2::3], theirs, strict=True):
        agreed["winner"] += score[0] == verdict[0]
        agreed["score"] += score == verdict
        agreed["dead stones"] += {*dead.split()} == {*listed.split()}
        if score[0] != verdict[0]:
            print(f"{file}: {score} without {dead}; GNU Go has {verdict} without {listed}")
    print(f"{sum(bool(listed) for _, listed in theirs)} of {len(files)} games have dead stones")
    for name, count in agreed.items():
        print(f"the same {name}: {count / len(files):.1%}")
