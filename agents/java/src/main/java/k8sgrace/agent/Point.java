package k8sgrace.agent;

/** A place in a library's method where one call to {@link Calls} is added. */
final class Point {
  enum Place {
    ENTRY,
    /** At the entry of a void or boolean method, which returns (true) if the call gives true. */
    VETO,
    RETURN,
    /** The call is passed the object that the method returns, and gives the one to return. */
    RESULT
  }

  final Place place;

  /** The method's name, and how its descriptor begins: later arguments vary by version. */
  final String method;

  /** The name of a method of {@link Calls}. */
  final String call;

  /** What it is passed: 0 is this, 1 the first argument. Each is an object, or null if absent. */
  final int[] locals;

  /** False where some versions of the library lack the method. */
  boolean required = true;

  Point(Place place, String method, String call, int... locals) {
    this.place = place;
    this.method = method;
    this.call = call;
    this.locals = locals.clone();
  }

  Point optional() {
    required = false;
    return this;
  }
}
