package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

/** Objects of the app, for as long as the app itself holds them. */
final class Noted {
  private final Set<Object> objects = Collections.newSetFromMap(new WeakHashMap<>());

  synchronized void add(Object object) {
    objects.add(object);
  }

  synchronized List<Object> all() {
    return new ArrayList<>(objects);
  }
}
