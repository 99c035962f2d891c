/* Comes before the C library's features.h, which is where _FORTIFY_SOURCE takes effect. A project's own header may
   define it after any flag has spoken, and fortified calls go past the sanitizer's checks. */
#undef _FORTIFY_SOURCE
#include_next <features.h>
