# Makes the last breakpoint stop quietly, and only on the finding's own stack, and selects the frame of the bug.
# debuggers.py sets `wanted` first.
python
import os


def places():
    frame = gdb.newest_frame()
    while frame:
        line = frame.find_sal()
        if line.symtab:
            yield frame, line.symtab.fullname(), line.line
        frame = frame.older()


def short(file, line):
    return os.path.basename(file), line


class OnTheStack(gdb.Function):
    def invoke(self):
        return {short(*place) for place in wanted["stack"]} <= {short(file, line) for _, file, line in places()}


def select_frame():
    # The end of any process stops gdb, though the bug may be in another.
    while not gdb.selected_inferior().pid and (alive := [each for each in gdb.inferiors() if each.pid]):
        gdb.execute(f"inferior {alive[0].num}", to_string=True)
        gdb.execute("continue")
    if not gdb.selected_inferior().pid:
        print("The program ended without reaching the bug.")
        return
    exact = [frame for frame, *place in places() if wanted["frame"] and short(*place) == short(*wanted["frame"])]
    own = [frame for frame, file, _ in places() if os.path.realpath(file).startswith(wanted["project"] + os.sep)]
    if exact or own:
        (exact or own)[0].select()
    gdb.execute("frame")


def add_condition(point):
    # Not before its library is loaded: at an exec, gdb disables a pending breakpoint that has a condition.
    if point.number == ours.number and not point.pending:
        gdb.events.breakpoint_modified.disconnect(add_condition)
        point.condition = "$_is_finding()"


ours = gdb.breakpoints()[-1]
ours.silent = True
if wanted["stack"]:
    OnTheStack("_is_finding")
    gdb.events.breakpoint_modified.connect(add_condition)
    add_condition(ours)
end
