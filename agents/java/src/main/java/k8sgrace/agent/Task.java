package k8sgrace.agent;

import java.util.concurrent.Callable;

/** A part of the agent's work. If it fails, that is one log line, and the other parts go on. */
@FunctionalInterface
interface Task {
  void run() throws Exception;

  /** Returns whether it succeeded. {@code what} completes "cannot ...". */
  static boolean attempt(String what, Task task) {
    try {
      task.run();
      return true;
    } catch (Throwable error) {
      Log.failed(what, error);
      return false;
    }
  }

  /** The answer, or false if there is none. */
  static boolean ask(String what, Callable<Boolean> question) {
    try {
      return question.call();
    } catch (Throwable error) {
      Log.failed(what, error);
      return false;
    }
  }

  static void inBackground(String what, ClassLoader loader, Task task) {
    attempt(what, () -> daemon(what, loader, () -> attempt(what, task)).start());
  }

  static Thread daemon(String what, ClassLoader loader, Runnable work) {
    Thread thread = new Thread(work, "k8s-grace: " + what);
    thread.setDaemon(true);
    thread.setContextClassLoader(loader);
    return thread;
  }
}
