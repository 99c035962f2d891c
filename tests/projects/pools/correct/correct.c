// Correct code that a naive replacement of slots would blame. Each test has a pool of its own, or something like one.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(1))
#define TEST(name)                                                             \
  static void name(void);                                                      \
  __attribute__((constructor)) static void run_##name(int argc, char** argv) { \
    if (!strcmp(argv[1], #name)) name();                                       \
  }                                                                            \
  static void name(void)

typedef struct {
  char* base;
  size_t used;
} Bump;
static volatile long sink;

static Bump open_bump(void) { return (Bump){calloc(1, 1 << 14), 0}; }

// Things that are no allocators

static long* element(long* table, size_t index) { return &table[index]; }
TEST(getter) {
  long* table = calloc(8, sizeof *table);
  for (size_t i = 0; i < 7; i++) sink = element(table, i)[1];
  free(table);
}

static char* next_word(char** rest) { return (*rest += 6) - 6; }
TEST(iterator_that_looks_ahead) {
  char *text = strdup("alpha gamma delta kappa sigma omega theta lemma comma karma drama llama"), *rest = text;
  for (int i = 0; i < 4; i++) sink = next_word(&rest)[8];
  free(text);
}

static long* push_value(Bump* stack) { return (long*)(stack->base + (stack->used += 8)); }
TEST(stack_that_looks_back) {
  Bump stack = open_bump();
  *push_value(&stack) = 2;
  long* top = push_value(&stack);
  *top = 3;
  sink = top[0] + top[-1];
  CHECK(sink == 5);
  free(stack.base);
}

static char* append_bytes(Bump* text, size_t count) { return text->base + (text->used += count) - count; }
TEST(buffer_that_is_read_whole) {
  Bump text = open_bump();
  memcpy(append_bytes(&text, 8), "one two ", 8);
  memcpy(append_bytes(&text, 6), "three", 6);
  CHECK(!strcmp(text.base, "one two three"));
  free(text.base);
}

static void log_value(Bump* log, long value) { *(volatile long*)(log->base + (log->used += 8)) = value; }
TEST(function_without_result) {
  Bump log = open_bump();
  for (int i = 0; i < 4; i++) log_value(&log, i);
  free(log.base);
}

static void* alloc_and_record(Bump* bump, FILE* journal) {
  CHECK(write(fileno(journal), "x", 1) == 1);
  return bump->base + (bump->used += 16);
}
TEST(function_with_side_effects) {
  Bump bump = open_bump();
  FILE* journal = tmpfile();
  for (int i = 0; i < 3; i++) alloc_and_record(&bump, journal);
  CHECK(lseek(fileno(journal), 0, SEEK_END) == 3);
  fclose(journal);
  free(bump.base);
}

// Pools whose slots are larger than they seem

static char* room_for_text(Bump* bump, size_t length) {
  char* text = bump->base + bump->used;
  bump->used += (length + 1 + 7) / 8 * 8;
  return text;
}
TEST(terminator_is_included) {
  Bump bump = open_bump();
  strcpy(room_for_text(&bump, 3), "abc");
  strcpy(room_for_text(&bump, 5), "abcde");
  free(bump.base);
}

static char* intern(Bump* bump, const char* text) {
  char* copy = strcpy(bump->base + bump->used, text);
  bump->used += (strlen(text) + 8) / 8 * 8;
  return copy;
}
TEST(size_comes_from_a_string) {
  Bump bump = open_bump();
  intern(&bump, "a");
  intern(&bump, "b");
  CHECK(strlen(intern(&bump, "a much longer text")) == 18);
  free(bump.base);
}

typedef struct {
  size_t bytes;
} Type;
static void* instance_of(Bump* bump, const Type* type) {
  return bump->base + (bump->used += type->bytes) - type->bytes;
}
TEST(size_comes_from_a_type) {
  Bump bump = open_bump();
  Type narrow = {16}, wide = {64};
  instance_of(&bump, &narrow);
  instance_of(&bump, &narrow);
  memset(instance_of(&bump, &wide), 1, 64);
  free(bump.base);
}

static void* sized_alloc(Bump* bump, size_t bytes) {
  size_t* header = (size_t*)(bump->base + bump->used);
  *header = bytes;
  bump->used += 8 + (bytes + 7) / 8 * 8;
  return header + 1;
}
static size_t length_of(void* block) { return ((size_t*)block)[-1]; }
static void* sized_realloc(Bump* bump, void* old, size_t bytes) {
  return memcpy(sized_alloc(bump, bytes), old, length_of(old));
}
static void sized_free(Bump* bump, void* block) {}
TEST(header_and_free_that_does_nothing) {
  Bump bump = open_bump();
  for (int i = 0; i < 4; i++) sized_alloc(&bump, 5);
  char *text = strcpy(sized_alloc(&bump, 4), "abc"), *longer = sized_realloc(&bump, text, 40);
  sized_free(&bump, text);
  CHECK(length_of(longer) == 40 && !strcmp(longer, text));
  free(bump.base);
}

static void* padded_alloc(Bump* bump, size_t bytes) {
  size_t* header = (size_t*)(bump->base + bump->used);
  *header = (bytes + 7) / 8 * 8;
  bump->used += 8 + *header;
  return header + 1;
}
static size_t usable_size(void* block) { return ((size_t*)block)[-1]; }
TEST(padding_is_granted) {
  Bump bump = open_bump();
  char* bytes = padded_alloc(&bump, 5);
  memset(bytes, 1, usable_size(bytes));
  free(bump.base);
}

static void* small_alloc(Bump* bump, size_t bytes) {
  return bytes > 32 ? malloc(bytes) : bump->base + (bump->used += 32) - 32;
}
TEST(large_requests_go_to_malloc) {
  Bump bump = open_bump();
  for (size_t bytes = 8; bytes <= 32; bytes += 8) memset(small_alloc(&bump, bytes), 1, bytes);
  free(memset(small_alloc(&bump, 40), 1, 40));
  free(bump.base);
}

static long* one_more(Bump* bump) { return (long*)(bump->base + (bump->used += 8)); }
TEST(neighbours_form_an_array) {
  Bump bump = open_bump();
  long* first = one_more(&bump);
  *first = 1;
  *one_more(&bump) = 2;
  *one_more(&bump) = 3;
  CHECK(first[0] + first[1] + first[2] == 6);
  free(bump.base);
}

// Pools whose slots live longer than they seem to

typedef struct Node {
  struct Node* next;
  long count;
} Node;
typedef struct {
  Node *spare, *nodes;
} Nodes;

static Nodes open_nodes(void) {
  Nodes pool = {NULL, calloc(32, sizeof(Node))};
  for (int i = 32; i--;) pool.nodes[i].next = pool.spare, pool.spare = &pool.nodes[i];
  return pool;
}

#define POOL(take, give, condition)                              \
  static Node* take(Nodes* pool) {                               \
    Node* node = pool->spare;                                    \
    pool->spare = node->next;                                    \
    return node;                                                 \
  }                                                              \
  static void give(Nodes* pool, Node* node) {                    \
    if (condition) node->next = pool->spare, pool->spare = node; \
  }

POOL(new_counted, unref, --node->count <= 0)
TEST(references_are_counted) {
  Nodes pool = open_nodes();
  unref(&pool, new_counted(&pool));
  Node* node = new_counted(&pool);
  node->count = 2;
  unref(&pool, node);
  CHECK(node->count == 1);
  unref(&pool, node);
  free(pool.nodes);
}

POOL(spawn, despawn, ++node->count)
TEST(handles_check_a_generation) {
  Nodes pool = open_nodes();
  Node* node = spawn(&pool);
  long generation = node->count;
  despawn(&pool, node);
  CHECK(node->count != generation);
  free(pool.nodes);
}

POOL(take_compared, give_compared, 1)
TEST(addresses_are_compared) {
  Nodes pool = open_nodes();
  Node* node = take_compared(&pool);
  give_compared(&pool, node);
  CHECK(take_compared(&pool) == node);
  free(pool.nodes);
}

POOL(take_abandoned, give_abandoned, 1)
TEST(slots_end_with_their_pool) {
  for (int round = 0; round < 3; round++) {
    Nodes pool = open_nodes();
    give_abandoned(&pool, take_abandoned(&pool));
    for (int i = 0; i < 8; i++) take_abandoned(&pool)->count = i;
    free(pool.nodes);
  }
}

POOL(take_listed, give_listed, 1)
TEST(owner_ends_with_its_pool) {
  static Node* volatile list;
  Nodes pool = open_nodes();
  for (int i = 0; i < 100; i++) give_listed(&pool, take_listed(&pool));
  for (int i = 0; i < 8; i++) {
    Node* node = take_listed(&pool);
    node->next = list;
    list = node;
  }
  free(pool.nodes);
  list = NULL;
}

POOL(take_checked, give_checked, 1)
static void give_if_own(Nodes* pool, Node* node) {
  if (node >= pool->nodes && node < pool->nodes + 32) give_checked(pool, node);
}
static Node* volatile kept_node;
TEST(only_own_slots_are_taken_back) {
  static Nodes pool;
  pool = open_nodes();
  for (int i = 0; i < 8; i++) give_if_own(&pool, take_checked(&pool));
  kept_node = take_checked(&pool);
}

static void* take_marked(Bump* bump, size_t bytes) { return bump->base + (bump->used += bytes) - bytes; }
static void back_to(Bump* bump, size_t mark) { bump->used = mark; }
TEST(rewind_keeps_older_slots) {
  Bump bump = open_bump();
  take_marked(&bump, 8);
  back_to(&bump, 0);
  volatile long* kept = take_marked(&bump, 8);
  *kept = 1;
  take_marked(&bump, 8);
  back_to(&bump, 8);
  CHECK(*kept == 1);
  free(bump.base);
}

int main(void) {}
