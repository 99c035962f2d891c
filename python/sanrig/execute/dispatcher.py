"""Runs the engine's jobs on worker threads. The threads take turns with the engine, which knows nothing of them."""

import threading

from sanrig.engine.job import Job
from sanrig.engine.state_machine import Engine
from sanrig.execute.executor import Executor


class Dispatcher:
    def __init__(self, engine: Engine, executor: Executor, workers: int) -> None:
        self._engine, self._executor, self._workers = engine, executor, workers
        self._context = executor.context
        self._turn = threading.Condition()
        self._ended = threading.Semaphore(0)
        self._error: BaseException | None = None

    def run(self) -> None:
        """Run jobs until the engine is done. However it ends, all that the processes have shown is published."""
        threads = [threading.Thread(target=self._work, args=(number,)) for number in range(self._workers)]
        try:
            for thread in threads:
                thread.start()
            for _ in threads:
                self._ended.acquire()  # an interrupted join would take a running thread for finished
        except BaseException as error:
            self._stop(error)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
        self._engine.close()
        self._publish()
        if self._error:
            raise self._error

    def _work(self, number: int) -> None:
        try:
            while job := self._next_job():
                attempt = self._executor.run(job, number)
                with self._turn:
                    self._engine.take(attempt)
        except BaseException as error:
            self._stop(error)
        finally:
            self._ended.release()

    def _next_job(self) -> Job | None:
        with self._turn:
            while True:
                job = self._engine.next_job()
                self._publish()
                if job or self._engine.is_done or self._engine.is_stopped:
                    self._turn.notify_all()
                    return job
                self._turn.wait()

    def _publish(self) -> None:
        if self._engine.is_stopped:
            self._context.cancelled.set()
        for event in self._engine.results.take_events():
            self._context.emit(event)
        while self._engine.finished_suites:
            self._executor.retire(self._engine.finished_suites.pop())

    def _stop(self, error: BaseException) -> None:
        with self._turn:
            self._error = self._error or error
            self._engine.stop()
            self._context.cancelled.set()
            self._turn.notify_all()
