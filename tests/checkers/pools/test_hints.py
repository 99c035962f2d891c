"""Which functions every run names as likely pools."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.pools.hints import likely_allocators

POOLS = {
    "arena_push": "void *arena_push(Arena *a, size_t n) { void *p = a->base + a->used; a->used += n; return p; }",
    "Zone::allocate": "template <int N> char* Zone<N>::allocate(size_t n) { top_ = top_ + n; return top_ - n; }",
    "node_new": "Node *node_new(void) { Node *n = free_nodes; free_nodes = n->next; return n; }",
    "block_alloc": "void* block_alloc(Blocks* b) { void* p = b->head; b->head = *(void**)p; return p; }",
    "Arena::allocate": "class Arena : Base { struct Span {}; void* allocate(size_t n) { return fit(n); } };",
    "slab_alloc": "void *slab_alloc(struct slab *s) { return slow_path(s); }",
}
ORDINARY = [
    "struct Arena { int n; }; struct Heap { void* allocate(size_t n) { return hook(n); } };",
    "void *xmalloc(size_t n) { void *p = malloc(n); total += n; peak = total; return p; }",
    "void *pool_alloc(Pool *pool, size_t n) { return malloc(n); }",
    "Pool *pool_alloc(int threads) { return make(threads); }",
    "void *thread_pool_alloc(Threads *t) { return start(t); }",
    "Job *queue_take(Queue *q) { Job *j = q->head; q->head = j->next; return j; }",
    "char *buffer_push(Buffer *b, size_t n) { char *p = b->data + b->length; b->length += n; return p; }",
    "const char *get_token(Lexer *l) { const char *s = l->at; l->at += length(s); return s; }",
    "void *arena_alloc(Arena *a, size_t n);",
    "/* void *arena_alloc(Arena *a, size_t n) { return next(a); } */",
    "char *allocate(size_t n) { /* used += n; return base + used; */ return hook(n); }",
]


@pytest.mark.parametrize(("name", "source"), POOLS.items())
def test_a_pool_is_named(name, source):
    assert list(likely_allocators(source)) == [name]


@pytest.mark.parametrize("source", ORDINARY)
def test_ordinary_code_is_not(source):
    assert list(likely_allocators(source)) == []


@given(st.lists(st.sampled_from([*'*(){};"\n', "/*", "//", "arena_alloc", " a += n", "return a", "void ", "<", "::"])))
def test_broken_code_yields_only_names_that_it_has(words):
    source = "".join(words)
    assert all(name.rpartition("::")[2] in source for name in likely_allocators(source))
