package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

/** Objects of the app, for as long as the app itself holds them. */
final class Noted {
  private final Set<Object> objects = Collections.newSetFromMap(new WeakHashMap<>());

  /** Returns whether the object is new here. */
  synchronized boolean add(Object object) {
    return objects.add(object);
  }

  synchronized boolean has(Object object) {
    return objects.contains(object);
  }

  synchronized List<Object> all() {
    return new ArrayList<>(objects);
  }
}
