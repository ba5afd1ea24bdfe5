package k8sgrace.agent;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;

/** As {@link Noted}, for what a server may open for each request: adding does not hash. */
final class Opened {
  private static final int FEW = 256;

  private List<WeakReference<Object>> references = new ArrayList<>();
  private int sweepAt = FEW;

  synchronized void add(Object object) {
    if (references.size() >= sweepAt) {
      references.removeIf(reference -> reference.get() == null);
      references = new ArrayList<>(references); // A list never gives back its room.
      sweepAt = Math.max(FEW, 2 * references.size());
    }
    references.add(new WeakReference<>(object));
  }

  synchronized List<Object> all() {
    List<Object> objects = new ArrayList<>();
    for (WeakReference<Object> reference : references) {
      Object object = reference.get();
      if (object != null) {
        objects.add(object);
      }
    }
    return objects;
  }
}
