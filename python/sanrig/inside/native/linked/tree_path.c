// The path of the build tree's `inside` folder. It stands apart, so that the files that use it are the same in every
// tree, and are compiled only once.
__attribute__((weak, visibility("hidden"))) const char sanrig_inside[] = SANRIG_INSIDE;
