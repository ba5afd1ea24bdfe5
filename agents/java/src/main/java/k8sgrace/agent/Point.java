package k8sgrace.agent;

/** A place in a library's method where one call to {@link Calls} is added. */
final class Point {
  enum Place {
    ENTRY,
    /** At the entry of a void method, which returns at once if the call gives true. */
    VETO,
    RETURN
  }

  final Place place;

  /** The method's name, and how its descriptor begins: later arguments vary by version. */
  final String method;

  /** The name of a method of {@link Calls}. */
  final String call;

  /** What it is passed: 0 is this, 1 the first argument. All must be objects. */
  final int[] locals;

  Point(Place place, String method, String call, int... locals) {
    this.place = place;
    this.method = method;
    this.call = call;
    this.locals = locals.clone();
  }
}
