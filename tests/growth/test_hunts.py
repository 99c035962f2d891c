"""Hunts for growth in servers and programs that were built without sanrig."""

import os
import platform
import signal
import subprocess
import sys
import time

import pytest

from support import Project

JOB = """
    #include <fcntl.h>
    #include <unistd.h>
    #include <string>
    #include <vector>
    auto& history = *new std::vector<std::string*>;
    int main(int count, char**) {
      for (int i = 0; i < 60000; i++) {
        history.push_back(new std::string(200, 'x'));
        if (count == 1 && history.size() > 100) delete history.back(), history.pop_back();
      }
      if (count < 3) return 0;
      close(creat("done", 0600));
      for (;;) pause();
    }
"""
APP = """
    import collections, socket

    SEEN, RECENT = {}, collections.deque(maxlen=50)

    def handle(number, keeps):
        scratch = {"number": number, "parts": [number]}
        scratch["cycle"] = scratch
        RECENT.append(str(number) * 9)
        if keeps:
            SEEN[number] = {"user": number}

    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server.sock")
        server.listen()
        for start in range(1000, 10**6, 20):
            with server.accept()[0] as client:
                keeps = client.recv(9) == b"s"
                for number in range(start, start + 20):
                    handle(number, keeps)
                client.send(b"k")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hunts")).copy("hunts").may_change("server.sock", "done")
    project.write({"job.cc": JOB, "app.py": APP, "start.sh": "./server\n"})
    assert project.shell("cc -g -pthread server.c -o server && c++ -g -O1 job.cc -o job") == 0
    return project


@pytest.fixture
def user(built):
    for name in ("server.sock", "done"):
        (built.path / name).unlink(missing_ok=True)
    return built


def hunt(user, kinds, *words, rounds=16, **options):
    return user.sanrig("leaks", "--load", f"./server {kinds}", "--repeat", rounds, *words, **options)


def by_function(run):
    return {finding["location"]["function"]: finding for finding in run.findings}


def test_everything_that_piles_up_in_a_worker_behind_a_script(user):
    run = hunt(user, "salmft", "--", "sh", "start.sh").expect(3)
    found = by_function(run)
    assert {name: finding["kind"] for name, finding in found.items()} == {
        "keep_session": "growth",
        "add_samples": "growth",
        "lose_block": "growth",
        "unmap_half": "growth",
        "open_log": "descriptor-leak",
        "start_idler": "thread-leak",
    }
    assert len(run.findings) == len(found)
    assert found["keep_session"]["summary"] == "1,920 bytes in 20 blocks more kept in each round"
    assert found["unmap_half"]["leak"]["bytes"] == 20 << 15
    assert found["open_log"]["summary"] == "1 descriptor more open in each round"
    assert "the variable sessions in server" in found["keep_session"]["note"]
    assert "the variable samples in server" in found["add_samples"]["note"]
    assert "it is lost" in found["lose_block"]["note"]
    assert "--load './server salmft'" in found["open_log"]["reproduce"]
    assert not run.report["problems"]
    (chart,) = (statement for statement in run.report["statements"] if statement["type"] == "chart")
    threads = next(curve["values"] for curve in chart["curves"] if curve["label"] == "threads")
    assert threads[-1] - threads[0] == len(threads) - 1 == 15
    assert not list(user.path.glob(".sanrig/report/logs/**/counts-*"))


def test_a_cache_that_fills_is_not_growing(user):
    assert "Not growing" in user.sanrig("leaks", "--load", "./server -", "--", "./server").expect(0).output


def test_another_allocator_keeps_its_place(user):
    library = subprocess.getoutput("cc -print-file-name=libtcmalloc_minimal.so")
    if not os.path.isabs(library):
        pytest.skip("needs tcmalloc")
    assert user.shell(f"c++ -g -O1 job.cc {library} -o tcmalloc-job") == 0
    run = user.sanrig("leaks", "--leaks", "growth", "--repeat", 1, "--", "./tcmalloc-job", "keep").expect(3)
    assert {finding["location"]["line"] for finding in run.findings} == {8}


def test_growth_that_cannot_be_placed_is_not_clean(user):
    assert "cannot tell where" in hunt(user, "u", "--", "./server").expect(4).output


@pytest.mark.parametrize(
    ("load", "server", "words"),
    [
        ("no-such-client", "./server", "never succeeded"),
        ("./server -", "true", "The server ended"),
        ("true", "./server", "did no work"),
        ("./server - && test ! -e done && touch done", "./server", "Round 1 of the --load command"),
    ],
)
def test_rounds_that_show_nothing_are_not_clean(user, load, server, words):
    assert words in user.sanrig("leaks", "--load", load, "--", server).expect(4).output


def test_too_few_rounds_give_no_verdict(user):
    assert "3 of the 8 rounds" in hunt(user, "-", "--", "./server", rounds=3).expect(4).output


def test_a_python_server_names_its_line_and_its_variable(user):
    run = hunt(user, "s", "--", "env", sys.executable, "app.py", rounds=32).expect(3)
    (finding,) = run.findings
    assert (finding["location"]["file"], finding["location"]["line"]) == ("app.py", 10)
    assert "SEEN (dict)" in finding["note"]


def test_garbage_in_a_python_server_is_no_growth(user):
    user.sanrig("leaks", "--load", "./server -", "--", sys.executable, "app.py").expect(0)


def test_a_job_is_judged_by_its_one_run(user):
    (finding,) = user.sanrig("leaks", "--leaks", "growth", "--", "./job", "keep").expect(3).findings
    assert (finding["kind"], finding["location"]["line"]) == ("growth", 8)
    assert "history" in finding["note"]
    user.sanrig("leaks", "--leaks", "growth", "--", "./job").expect(0)


def test_blocks_that_pass_between_many_threads_are_counted_exactly(user):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        enum { kThreads = 100, kRounds = 200, kBlocks = 50 };  // more threads than have counters of their own
        static pthread_barrier_t barrier;
        static void *passed[kThreads][kBlocks], *kept[kThreads][kRounds];
        static int keeps;
        static void* work(void* number) {
          for (long round = 0, own = (long)number; round < kRounds; round++) {
            for (int i = 0; i < kBlocks; i++) passed[own][i] = malloc(500);
            pthread_barrier_wait(&barrier);
            for (int i = 0; i < kBlocks; i++) free(passed[(own + 1) % kThreads][i]);
            if (keeps) kept[own][round] = malloc(1000);
            pthread_barrier_wait(&barrier);
          }
          return 0;
        }
        int main(int count, char** words) {
          pthread_t threads[kThreads];
          keeps = count > 1;
          pthread_barrier_init(&barrier, 0, kThreads);
          for (long i = 0; i < kThreads; i++) pthread_create(threads + i, 0, work, (void*)i);
          for (long i = 0; i < kThreads; i++) pthread_join(threads[i], 0);
        }
    """
    assert user.write({"passing.c": source}).shell("cc -g -pthread passing.c -o passing") == 0
    (finding,) = user.sanrig("leaks", "--leaks", "growth", "--repeat", 1, "--", "./passing", "keep").expect(3).findings
    assert finding["location"]["line"] == 12
    user.sanrig("leaks", "--leaks", "growth", "--repeat", 1, "--", "./passing").expect(0)


def test_threads_that_are_never_joined(user):
    source = """
        #include <pthread.h>
        static void* work(void* unused) { return 0; }
        int main(void) {
          for (int i = 0; i < 1500; i++) pthread_create(&(pthread_t){0}, 0, work, 0);
        }
    """
    assert user.write({"unjoined.c": source}).shell("cc -g -pthread unjoined.c -o unjoined") == 0
    (finding,) = user.sanrig("leaks", "--leaks", "growth", "--repeat", 1, "--", "./unjoined").expect(3).findings
    assert (finding["kind"], finding["location"]["line"]) == ("thread-leak", 4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_hunt_with_a_verdict(user, number):
    process = user.start("leaks", "--leaks", "growth", "--", "./job", "keep", "wait")
    while not (user.path / "done").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(number)
    assert user.finish(process).expect(3).findings[0]["location"]["line"] == 8


def test_a_running_process_is_watched_and_left_alone(user):
    server = subprocess.Popen(["./server"], cwd=user.path, start_new_session=True)
    try:
        run = hunt(user, "-", "--pid", server.pid).expect(0)
        assert "already running shows only the kernel's counts" in run.unchecked
        run = hunt(user, "uf", "--pid", server.pid).expect(3)
        assert {finding["kind"] for finding in run.findings} == {"growth", "descriptor-leak"}
        assert "too little" in user.sanrig("leaks", "--pid", server.pid, "--timeout", 0.3).expect(4).output
        assert server.poll() is None and user.shell("./server -") == 0
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert "no process" in user.sanrig("leaks", "--pid", server.pid).expect(2).output


def test_native_tests_that_grow_and_servers_that_a_test_stops(project):
    files = {
        "store.c": """
            #include <stdlib.h>
            static void** entries;
            int main(int count, char** words) {
              for (int i = 0; i < 30000; i++) {
                void** entry = malloc(400);
                *entry = entries;
                if (count > 1 || i < 100) entries = entry; else free(entry);
              }
              while (entries) { void** next = *entries; free(entries); entries = next; }
            }
        """,
        "daemon.c": """
            #include <signal.h>
            #include <stdlib.h>
            void* volatile sink;
            int main(void) { for (int i = 0; i < 9; i++) sink = malloc(8); return raise(SIGTERM); }
        """,
        "stop.sh": '"$1"; test $? = 143\n',
    }
    text = """
        add_executable(store store.c)
        add_executable(daemon daemon.c)
        add_test(NAME keeps COMMAND store all)
        add_test(NAME bounded COMMAND store)
        add_test(NAME stopped COMMAND sh ${CMAKE_SOURCE_DIR}/stop.sh $<TARGET_FILE:daemon>)
    """
    run = project.cmake(text, files).test("--leaks", "growth").expect(3)
    assert run.blamed == {("growth", "main", "keeps"), ("leak", "main", "stopped")}
    assert next(test for test in run.report["tests"] if test["id"] == "stopped")["own_status"] == "passed"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 assembly")
def test_a_coroutines_stack_that_ends_in_garbage_is_walked_safely(project):
    source = """
        #include <stdlib.h>
        #include <string.h>
        void* volatile kept;
        char stack[65536] __attribute__((aligned(16)));
        void coroutine(void) {
          for (int n = 0; n < 40000; n++) {
            void** block = malloc(256);
            *block = kept, kept = block;
            for (volatile int i = 0; i < 2000; i++) {}
          }
          exit(0);
        }
        int main(void) {
          memset(stack, 0x11, sizeof stack);
          asm volatile("mov %0, %%rsp; jmp coroutine" : : "r"(stack + 65000));
        }
    """
    assert project.write({"t.c": source}).shell("cc -g -O1 t.c -o t") == 0
    run = project.sanrig("leaks", "--leaks", "growth", "--repeat", "1", "--", "./t").expect(3)
    assert set(by_function(run)) == {"coroutine"}
