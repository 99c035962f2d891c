// The interpreter recycles some objects without malloc. A new one would keep the tag and the stack of an old one, and
// ASan would not see the use of a freed one.
#pragma once

// From now on, nothing is recycled during a test. False if this interpreter has free lists that are out of reach.
int watch_free_lists(void);

// For what was recycled between tests.
void empty_free_lists(void);
