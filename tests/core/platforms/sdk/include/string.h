// The part of Microsoft's header that the tests' programs use.
#pragma once
__declspec(dllimport) int strcmp(const char*, const char*);
