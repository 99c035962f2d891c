"""Helpers are told by what their source does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.findings.syntax import allocators, initializers, releasers, trees

ALLOCATORS = (
    "void* f(int n) { return (char*)hooks->get(n) + 16; }",
    "void* f(int n) { void* p = get(n); if (p == NULL) return NULL; memset(p, 0, n); return p; }",
    "T* f(void) { T* p; if (!(p = get(8))) goto fail; return p; fail: return NULL; }",
    "T* f(void) { T* p = get(8); if (unlikely(!p)) return 0; if (init(p)) { put(p); return 0; } return p; }",
    "T* f(void) { T* p = get(8); if (bad()) goto fail; return p; fail: if (p != NULL) put(p); return NULL; }",
    "Base* f(void) { T* p = get(8); if (p) { p->self = p; return &p->base; } return NULL; }",
    "API(T*) f(int k) { T* p; switch (k) { case 1: p = get(8); break; default: return NULL; } return p; }",
    "int f(T** out) { T* p = get(8); if (!p) return -1; *out = p; return 0; }",
    "char* f(const char* s) { return strcpy(get(9), s); }",
    "Handle f(void) { T* p = get(8); Handle h = (Handle)p; return h; }",
)
AT_FAULT = (
    "void f(void) { get(8); }",
    "int f(void) { T* p = get(8); return p->size; }",
    "T* f(int n) { T* p = get(8); if (n < 0) return NULL; return p; }",
    "T* f(void) { T* p = get(8); if (init(p)) return NULL; return p; }",
    "T* f(void) { T* p = get(8); if (bad()) goto fail; return p; fail: return NULL; }",
    "T* f(void) { T* p = get(8); p = other(); return p; }",
    "T* f(void) { T* p = get(8); Py_INCREF(p); return p; }",
    "T* f(List* l) { T* p = get(8); l->tail = p; return p; }",
    "T* f(void) { static T* p; p = get(8); return p; }",
    "T* f(void) { return copy(get(8)); }",
    "status f(void) { T* p; status s = get(&p); return s; }",
)
GETTERS = (
    "T* f(T* list) { T* p = item(list); Py_XINCREF(p); return p; }",
    "T* f(Box* b) { Py_XINCREF((T*)b->item); return b->item; }",
    "int f(T* d, T** out) { *out = item(d); Py_XINCREF(*out); return *out != NULL; }",
    "int f(T* d, T** out) { T* p = item(d); if (p) { Py_XINCREF(p); *out = p; return 1; } return 0; }",
)
KEEPERS = (
    "T* f(T* p) { Py_XINCREF(p); return wrap(p); }",
    "T* f(T* p) { Py_XINCREF(p); Py_INCREF(p); return p; }",
    "T* f(T* p) { Py_XINCREF(p); if (bad()) return NULL; return p; }",
    "T* f(Box* b) { Py_XINCREF(b->item); if (bad()) return NULL; return b->item; }",
    "T* f(Box* b, T* p) { b->item = p; Py_XINCREF(p); return p; }",
    "T* f(Box* b, T* p) { b->item = p; Py_XINCREF(b->item); return b->item; }",
    "void f(T* p) { Py_XINCREF(p); }",
)


def call_in(folder, source, name="get", suffix=".c"):
    path = folder / f"{abs(hash(source))}{suffix}"
    path.write_text(source, encoding="utf-8")
    return trees.call_at(path, 1, name)


@pytest.mark.parametrize("suffix", [".c", ".cc"])
@pytest.mark.parametrize("source", ALLOCATORS + AT_FAULT)
def test_an_allocator_cannot_lose_its_block(tmp_path, source, suffix):
    assert allocators.only_allocates(call_in(tmp_path, source, suffix=suffix)) == (source in ALLOCATORS)


@pytest.mark.parametrize("suffix", [".c", ".cc"])
@pytest.mark.parametrize("source", GETTERS + KEEPERS)
def test_a_getter_cannot_lose_its_reference(tmp_path, source, suffix):
    assert allocators.only_takes_reference(call_in(tmp_path, source, "Py_XINCREF", suffix)) == (source in GETTERS)


@pytest.mark.parametrize(
    ("source", "is_allocator"),
    [
        ("T* A::f() { auto* p = new T(1); if (!p->open()) { delete p; return nullptr; } return p; }", True),
        ("T* A::f() { auto* p = new T(1); if (!p->open()) return nullptr; return p; }", False),
        ("void f() { auto make = [] { return static_cast<B*>(new T); }; make(); }", True),
        ("T* A::f() { member = new T; return member; }", False),
    ],
)
def test_new_and_delete(tmp_path, source, is_allocator):
    assert allocators.only_allocates(call_in(tmp_path, source, "operator new", ".cc")) == is_allocator


@pytest.mark.parametrize(
    ("source", "is_releaser"),
    [
        ("void f(void* p) { if (p) get((Header*)p - 1); }", True),
        ("void f(void* v) { T* p = v; get(p->name); get(p); }", True),
        ("API(void) f(T* p) { if (--p->count == 0) get(p); }", True),
        ("void f(T* p) { get(p->items); p->items = other(); }", False),
        ("void f(void) { get(global); }", False),
        ("int f(T* p) { int n = a(p); b(n); if (n) get(p); return n; }", False),
    ],
)
def test_a_releaser_frees_what_it_is_given(tmp_path, source, is_releaser):
    assert releasers.only_releases(call_in(tmp_path, source)) == is_releaser


@pytest.mark.parametrize(
    ("source", "position"),
    [
        ("void f(int n, T* t) { t->data = (char*)get(n); }", 1),
        ("void f(T* t) { char* old = t->data; t->data = get(9); }", None),
        ("void f(void) { global->data = get(9); }", None),
    ],
)
def test_an_initializer_gives_a_member_its_first_value(tmp_path, source, position):
    assert initializers.filled_parameter(call_in(tmp_path, source)) == position


@pytest.mark.parametrize(
    ("source", "is_holder"),
    [
        ("void f(void) { T t; get(&t); }", True),
        ("T f(void) { T t = {0}; get(&t); return t; }", False),
        ("void f(T* out) { T t; get(&t); *out = t; }", False),
        ("void f(void) { T t; get(&t); get(&t); }", False),
    ],
)
def test_a_block_is_lost_with_the_variable_that_holds_it(tmp_path, source, is_holder):
    assert initializers.fills_variable(call_in(tmp_path, source), 0) == is_holder


@given(
    st.sampled_from(ALLOCATORS + AT_FAULT + GETTERS + KEEPERS),
    st.integers(0, 110),
    st.integers(0, 12),
    st.text("(){};*&=!p,", max_size=3),
)
def test_source_that_does_not_parse_raises_nothing(tmp_path_factory, source, start, length, junk):
    call = call_in(tmp_path_factory.getbasetemp(), source[:start] + junk + source[start + length :])
    if call:
        readers = (allocators.only_allocates, allocators.only_takes_reference, releasers.only_releases)
        assert {read(call) for read in readers} <= {True, False}
        assert initializers.filled_parameter(call) in (None, 0, 1)
