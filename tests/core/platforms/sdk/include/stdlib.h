// The part of Microsoft's header that the tests' programs use.
#pragma once
#define NULL ((void*)0)
typedef unsigned long long size_t;

__declspec(dllimport) void* malloc(size_t);
__declspec(dllimport) void* calloc(size_t, size_t);
__declspec(dllimport) void free(void*);
__declspec(dllimport) int atoi(const char*);
__declspec(dllimport) void exit(int);
