"""What --pools costs, against plain ASan. docs/benchmarks.md gives the figures.

.venv/bin/python benchmarks/pools.py [--work FOLDER] [NAME...]
"""

from collections.abc import Iterator
from pathlib import Path

from harness import SANRIG, Job, compare, main, run, write

CMAKE = """cmake_minimum_required(VERSION 3.20)
project(bench C)
enable_testing()
add_executable(bench bench.c)
foreach(seed RANGE 1 20)
  add_test(NAME index_${seed} COMMAND bench index ${seed})
  add_test(NAME churn_${seed} COMMAND bench churn ${seed})
endforeach()
"""
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Node { struct Node *left, *right; char* word; long count; } Node;
typedef struct { char* text; size_t used; Node *nodes, *spare; size_t taken; } Memory;

static char* text_alloc(Memory* m, size_t bytes) { return m->text + (m->used += bytes) - bytes; }
static Node* node_alloc(Memory* m) {
  Node* node = m->spare;
  if (node) m->spare = node->left;
  return node ? node : &m->nodes[m->taken++];
}
static void node_free(Memory* m, Node* node) { node->left = m->spare, m->spare = node; }

static void drop(Memory* m, Node* node) {
  if (node) drop(m, node->left), drop(m, node->right), node_free(m, node);
}

static void count(Memory* m, Node** place, const char* word) {
  for (int order; *place && (order = strcmp(word, (*place)->word));) {
    place = order < 0 ? &(*place)->left : &(*place)->right;
  }
  if (!*place) *(*place = node_alloc(m)) = (Node){.word = strcpy(text_alloc(m, strlen(word) + 1), word)};
  (*place)->count++;
}

static void index_words(Memory* m) {
  Node* root = NULL;
  char word[32];
  for (int i = 0; i < 60000; i++) snprintf(word, sizeof word, "word%d", rand() % 20000), count(m, &root, word);
  drop(m, root);
}

static void churn(Memory* m) {
  for (int i = 0; i < 200000; i++) node_free(m, memset(node_alloc(m), 0, sizeof(Node)));
}

int main(int argc, char** argv) {
  Memory m = {malloc(1 << 20), 0, malloc(20000 * sizeof(Node))};
  srand(atoi(argv[2]));
  (argv[1][0] == 'i' ? index_words : churn)(&m);
  free(m.text);
  free(m.nodes);
}
"""


def against_plain_asan(work: Path, tests: str) -> str:
    folder = write(work / "pools", {"CMakeLists.txt": CMAKE, "bench.c": SOURCE})
    plain, pools = (Job([SANRIG, "test", "-j", "2", "-k", tests, *more], folder) for more in ([], ["--pools"]))
    run(pools)
    if "node_alloc (release: node_free)" not in (folder / ".benchmark.log").read_text():
        raise SystemExit("--pools did not check the pool.")
    without, with_pools = (cost.seconds for cost in compare(plain, pools))
    return f"{with_pools:.2f} s: {with_pools / without:.1f} times plain ASan ({without:.2f} s); at most 3"


def index(work: Path) -> Iterator[str]:
    """20 tests that each count 60,000 words in a tree, whose 38,000 nodes and strings come from two pools."""
    yield against_plain_asan(work, "index")


def churn(work: Path) -> Iterator[str]:
    """The worst case: 20 tests that do nothing but take and return 200,000 slots."""
    yield against_plain_asan(work, "churn")


if __name__ == "__main__":
    main(__doc__, index, churn)
