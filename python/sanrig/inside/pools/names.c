// What a function's name suggests. That chooses which experiments are worth making, and breaks ties between them.
#include "pools.h"

enum { kNameLimit = 128 };

static const char* const kLibraries[] = {"St",       "9__gnu_cxx", "7testing", "5Catch",
                                         "7doctest", "8pybind11",  "8nanobind"};
static const char* const kAllocating[] = {"alloc", "acquire"};
static const char* const kReleasing[] = {"free", "release", "dealloc", "recycle", "return", "give", "put"};
static const char* const kResizing[] = {"realloc", "resize", "extend", "expand", "grow", "shrink", "trim"};
static const char* const kAsking[] = {"owns", "contain", "belong", "index"};
static const char* const kAskingSize[] = {"usable", "size", "capacity"};

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

static bool starts_with(const char* text, const char* start) {
  while (*start && *text == *start) text++, start++;
  return !*start;
}

static bool contains(const char* text, const char* const* words, size_t count) {
  for (; *text; text++) {
    for (size_t i = 0; i < count; i++) {
      if (starts_with(text, words[i])) return true;
    }
  }
  return false;
}

bool is_library_symbol(const char* symbol) {
  if (!starts_with(symbol, "_Z")) return starts_with(symbol, "_sub_") || starts_with(symbol, "__Pyx_");
  for (symbol += 2; *symbol == 'Z' || *symbol == 'N' || *symbol == 'K' || *symbol == 'R';) symbol++;
  for (size_t i = 0; i < COUNT(kLibraries); i++) {
    if (starts_with(symbol, kLibraries[i])) return true;
  }
  return *symbol == 'S';  // abbreviations such as Sa, for std::allocator
}

typedef struct {
  const char* start;
  size_t length;
} Text;

static const char* past(const char* text, char end) {
  while (*text && *text++ != end) continue;
  return text;
}

// A mangled name's last part, without scopes, template arguments and parameters. See the Itanium C++ ABI, 5.1.
static Text unqualified(const char* place) {
  Text name = {"", 0};
  int depth = 0;
  place += *place == 'L';
  do {
    if (is_digit(*place)) {
      size_t length = 0;
      while (is_digit(*place)) length = 10 * length + (size_t)(*place++ - '0');
      if (depth <= 1) name = (Text){place, length};
      while (length-- && *place) place++;
    } else if (depth == 1 && (*place == 'C' || *place == 'D' || *place == lower(*place))) {
      if (starts_with(place, "nw") || starts_with(place, "na")) return (Text){"alloc", 5};
      if (starts_with(place, "dl") || starts_with(place, "da")) return (Text){"free", 4};
      return (Text){"", 0};  // a constructor, a destructor or another operator
    } else if (*place == 'L' && depth > 1) {
      place = past(place, 'E');
    } else if ((*place == 'S' && (place[1] < 'a' || place[1] > 'z')) || *place == 'T') {
      place = past(place, '_');
    } else if (*place) {
      depth += *place == 'N' || *place == 'I' || *place == 'J' || *place == 'X' || *place == 'F';
      depth -= *place++ == 'E';
    }
  } while (depth > 0 && *place);
  return name;
}

NameHints name_hints(const char* symbol) {
  Text text = starts_with(symbol, "_Z") ? unqualified(symbol + 2) : (Text){symbol, kNameLimit};
  char name[kNameLimit + 3] = " ";
  size_t length = 0;
  for (; length < text.length && length < kNameLimit && text.start[length] && text.start[length] != '.'; length++) {
    name[length + 1] = lower(text.start[length]);
  }
  name[length + 1] = ' ';
  const char* whole = name;
  return (NameHints){
      .is_named = length && contains(shared->names, &whole, 1),
      .allocates = contains(name, kAllocating, COUNT(kAllocating)),
      .releases = contains(name, kReleasing, COUNT(kReleasing)),
      .resizes = contains(name, kResizing, COUNT(kResizing)),
      .asks_size = contains(name, kAskingSize, COUNT(kAskingSize)),
      .asks = contains(name, kAsking, COUNT(kAsking)),
  };
}
