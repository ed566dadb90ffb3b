// The system calls that Node lacks for copying a process.
#include <node_api.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

static napi_value number(napi_env env, int value) {
  napi_value result;
  napi_create_int32(env, value, &result);
  return result;
}

static int argument(napi_env env, napi_callback_info call) {
  size_t count = 1;
  napi_value given;
  int value = 0;
  napi_get_cb_info(env, call, &count, &given, NULL, NULL);
  napi_get_value_int32(env, given, &value);
  return value;
}

// V8 asks the kernel to leave its heap out of a fork.
static void include_all_memory(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  unsigned long start, end;
  while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2) madvise((void *)start, end - start, MADV_DOFORK);
  fclose(maps);
}

// fork() gives the copy's pid, and 0 in the copy, which gets an event loop of its own.
static napi_value copy(napi_env env, napi_callback_info call) {
  include_all_memory();
  pid_t pid = fork();
  if (pid == 0 && uv_loop_fork(uv_default_loop()) != 0) _exit(1);
  if (pid < 0) napi_throw_error(env, NULL, "fork failed");
  return number(env, pid);
}

// reap(pid) gives a copy's exit code, or minus the signal that ended it. It gives undefined while the copy lives.
static napi_value reap(napi_env env, napi_callback_info call) {
  int status;
  if (waitpid(argument(env, call), &status, WNOHANG) <= 0) return NULL;
  return number(env, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
}

// exit(code) ends a copy. Node's own exit would wait for threads that a copy does not have.
static napi_value leave(napi_env env, napi_callback_info call) {
  _exit(argument(env, call));
}

NAPI_MODULE_INIT() {
  napi_property_descriptor functions[] = {{"fork", NULL, copy}, {"reap", NULL, reap}, {"exit", NULL, leave}};
  napi_define_properties(env, exports, 3, functions);
  return exports;
}
