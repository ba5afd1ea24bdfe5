package k8sgrace.agent;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Members by name. The agent links against no library, so that it fits any version of each. */
final class Reflect {
  /** A class's members, public or not, its own before those that it inherits. */
  private static final class Members {
    final Map<String, Field> fields = new ConcurrentHashMap<>();
    final Map<String, List<Method>> methods = new ConcurrentHashMap<>();
  }

  // Each is looked up once: while leaving, every response comes this way.
  private static final ClassValue<Members> MEMBERS =
      new ClassValue<Members>() {
        @Override
        protected Members computeValue(Class<?> type) {
          return new Members();
        }
      };

  private static final Object[] NONE = {};

  private Reflect() {}

  /** Calls the method of this name that takes these arguments. A Class stands for its statics. */
  static Object call(Object target, String name, Object... arguments) throws Exception {
    for (Method method : methods(target, name)) {
      if (method.getParameterCount() == arguments.length
          && (arguments.length == 0 || fits(method.getParameterTypes(), arguments))) {
        try {
          return open(method).invoke(target, arguments);
        } catch (InvocationTargetException error) {
          throw error.getCause() instanceof Exception ? (Exception) error.getCause() : error;
        }
      }
    }
    throw new NoSuchMethodException(typeOf(target).getName() + "." + name);
  }

  /** Calls each getter on the result of the one before. Null if any of them gives null. */
  static Object get(Object target, String... getters) throws Exception {
    Object value = target;
    for (int i = 0; value != null && i < getters.length; i++) {
      value = call(value, getters[i], NONE);
    }
    return value;
  }

  static boolean is(Object target, String... getters) throws Exception {
    return Boolean.TRUE.equals(get(target, getters));
  }

  /** What the getters give, or 0 for null. */
  static long number(Object target, String... getters) throws Exception {
    Object value = get(target, getters);
    return value == null ? 0 : ((Number) value).longValue();
  }

  static boolean has(Object target, String method) {
    return !methods(target, method).isEmpty();
  }

  /** Reads each field of the value of the one before. Null if any of them is null. */
  static Object read(Object target, String... names) throws ReflectiveOperationException {
    Object value = target;
    for (int i = 0; value != null && i < names.length; i++) {
      value = field(value, names[i]).get(value);
    }
    return value;
  }

  static Field field(Object target, String name) throws NoSuchFieldException {
    Map<String, Field> known = MEMBERS.get(typeOf(target)).fields;
    Field found = known.get(name);
    for (Class<?> at = typeOf(target); found == null && at != null; at = at.getSuperclass()) {
      for (Field field : at.getDeclaredFields()) {
        if (field.getName().equals(name)) {
          found = open(field);
          known.put(name, found);
        }
      }
    }
    if (found == null) {
      throw new NoSuchFieldException(typeOf(target).getName() + "." + name);
    }
    return found;
  }

  static Object create(Class<?> type, Object... arguments) throws ReflectiveOperationException {
    for (Constructor<?> constructor : type.getConstructors()) {
      if (fits(constructor.getParameterTypes(), arguments)) {
        return constructor.newInstance(arguments);
      }
    }
    throw new NoSuchMethodException(type.getName() + ".<init>");
  }

  /** The class as the library that made this object sees it. */
  static Class<?> beside(Object object, String name) throws ClassNotFoundException {
    return Class.forName(name, true, object.getClass().getClassLoader());
  }

  /** The class as this loader sees it, or null if the app does not have it. */
  static Class<?> optional(String name, ClassLoader loader) {
    try {
      return Class.forName(name, false, loader);
    } catch (ClassNotFoundException absent) {
      return null;
    }
  }

  /** Whether the object's class, or one above it, has this simple name. */
  static boolean isA(Object object, String name) {
    for (Class<?> at = object.getClass(); at != null; at = at.getSuperclass()) {
      String full = at.getName();
      if (full.endsWith(name) && full.lastIndexOf('.') + 1 == full.length() - name.length()) {
        return true;
      }
    }
    return false;
  }

  private static Class<?> typeOf(Object target) {
    return target instanceof Class ? (Class<?>) target : target.getClass();
  }

  private static List<Method> methods(Object target, String name) {
    Class<?> type = typeOf(target);
    Map<String, List<Method>> known = MEMBERS.get(type).methods;
    List<Method> found = known.get(name);
    if (found == null) {
      List<Method> all = new ArrayList<>(Arrays.asList(type.getMethods()));
      for (Class<?> at = type; at != null; at = at.getSuperclass()) {
        Collections.addAll(all, at.getDeclaredMethods());
      }
      all.removeIf(method -> !method.getName().equals(name));
      found = new ArrayList<>(all);
      known.put(name, found);
    }
    return found;
  }

  @SuppressWarnings("deprecation") // Java 8 has no canAccess.
  private static <T extends AccessibleObject> T open(T member) {
    if (!member.isAccessible()) {
      member.setAccessible(true);
    }
    return member;
  }

  private static boolean fits(Class<?>[] parameters, Object... arguments) {
    boolean fits = parameters.length == arguments.length;
    for (int i = 0; fits && i < parameters.length; i++) {
      Class<?> type = parameters[i];
      Object given = arguments[i];
      fits =
          type.isInstance(given)
              || given == null && !type.isPrimitive()
              || type == boolean.class && given instanceof Boolean
              || type == byte.class && given instanceof Byte
              || type == int.class && given instanceof Integer
              || type == long.class && given instanceof Long;
    }
    return fits;
  }
}
