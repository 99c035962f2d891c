// bcryptprimitives.dll, which Windows 10 has and Wine 8 lacks. uv needs this one function of it.
int SystemFunction036(void*, unsigned long);  // RtlGenRandom

__declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long size) { return SystemFunction036(bytes, size); }
