// The part of Microsoft's header that the tests' programs use.
#pragma once
#define INT_MAX 2147483647
