"""--delay-threads: a site is a place where threads synchronize, and its trial pauses a thread there."""
