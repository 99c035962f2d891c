#include <pthread.h>

#include <cstring>
#include <new>

template <typename T>
class ObjectPool {
 public:
  ~ObjectPool() {
    while (Chunk* chunk = chunks_) {
      chunks_ = chunk->next;
      delete chunk;
    }
  }

  T* make(long value) { return new (take()) T(value); }

  void destroy(T* object) {
    object->~T();
    give(object);
  }

 private:
  union Place {
    Place* next;
    alignas(T) char bytes[sizeof(T)];
  };
  struct Chunk {
    Chunk* next;
    Place places[32];
  };

  void* take() {
    pthread_mutex_lock(&mutex_);
    if (!free_) {
      chunks_ = new Chunk{chunks_, {}};
      for (Place& place : chunks_->places) place.next = free_, free_ = &place;
    }
    Place* place = free_;
    free_ = place->next;
    pthread_mutex_unlock(&mutex_);
    return place;
  }

  void give(void* object) {
    pthread_mutex_lock(&mutex_);
    static_cast<Place*>(object)->next = free_;
    free_ = static_cast<Place*>(object);
    pthread_mutex_unlock(&mutex_);
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  Chunk* chunks_ = nullptr;
  Place* free_ = nullptr;
};

struct Item {
  explicit Item(long value) : value(value) {}
  long value;
  Item* next = nullptr;
  double weight = 0.5;
};

using Items = ObjectPool<Item>;

Item* chain(Items& pool, int length) {
  Item* first = nullptr;
  while (length--) {
    Item* item = pool.make(length);
    item->next = first;
    first = item;
  }
  return first;
}

void* churn(void* pool) {
  for (int round = 0; round < 500; round++) {
    for (Item *item = chain(*static_cast<Items*>(pool), 10), *next; item; item = next) {
      next = item->next;
      static_cast<Items*>(pool)->destroy(item);
    }
  }
  return nullptr;
}

int many_threads(Items& pool) {
  pool.destroy(pool.make(0));
  pthread_t threads[4];
  for (pthread_t& thread : threads) pthread_create(&thread, nullptr, churn, &pool);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
  return 0;
}

struct Large {
  long numbers[40];
};

// Its arguments are in registers of both kinds and on the stack, and a watched call has to keep them all.
void throw_sum(long a, long b, long c, long d, long e, long f, long g, double h, long double i, Large large) {
  throw a + b + c + d + e + f + g + long(h + i) + large.numbers[39];
}

int throws(Items& pool) {
  Large large = {};
  large.numbers[39] = 100;
  try {
    throw_sum(1, 2, 3, 4, 5, 6, 7, 8.0, 9.0L, large);
  } catch (long sum) {
    churn(&pool);
    return sum != 145;
  }
  return 1;
}

int deletes_while_iterating(Items& pool) {
  for (Item* item = chain(pool, 3); item; item = item->next) pool.destroy(item);
  return 0;
}

int abandons_at_destruction(Items& pool) {
  for (int i = 0; i < 8; i++) pool.make(i)->weight = 1;
  return 0;
}

struct Wide {
  explicit Wide(long value) : values{value} {}
  long values[6];
};

// No pool of this kind is ever destroyed empty.
int loses_one_in_a_hundred(Items&) {
  ObjectPool<Wide> pool;
  for (int i = 0; i < 800; i++) {
    Wide* wide = pool.make(i);
    if (i % 100) pool.destroy(wide);
  }
  return 0;
}

int main(int, char** argv) {
  Items pool;
#define TEST(name) \
  if (!std::strcmp(argv[1], #name)) return name(pool)
  TEST(many_threads);
  TEST(throws);
  TEST(deletes_while_iterating);
  TEST(abandons_at_destruction);
  TEST(loses_one_in_a_hundred);
}
