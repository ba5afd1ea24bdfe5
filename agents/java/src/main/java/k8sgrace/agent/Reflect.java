package k8sgrace.agent;

import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Members by name. The agent links against no library, so that it fits any version of each. */
final class Reflect {
  // Looked up once: while leaving, every response comes this way.
  private static final Map<List<Object>, Method> METHODS = new ConcurrentHashMap<>();

  private Reflect() {}

  /** Calls the method of this name, public or not, that takes these arguments. */
  static Object call(Object target, String name, Object... arguments) throws Exception {
    Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
    List<Object> key = new ArrayList<>(Arrays.asList(type, name));
    for (Object argument : arguments) {
      key.add(argument.getClass());
    }
    Method method = METHODS.get(key);
    if (method == null) {
      method = find(type, name, arguments);
      method.setAccessible(true);
      METHODS.put(key, method);
    }
    try {
      return method.invoke(target, arguments);
    } catch (InvocationTargetException error) {
      throw error.getCause() instanceof Exception ? (Exception) error.getCause() : error;
    }
  }

  /** Calls each getter on the result of the one before. */
  static Object get(Object target, String... getters) throws Exception {
    Object value = target;
    for (String getter : getters) {
      value = call(value, getter);
    }
    return value;
  }

  static boolean is(Object target, String... getters) throws Exception {
    return (Boolean) get(target, getters);
  }

  static Object read(Object target, String name) throws ReflectiveOperationException {
    return field(target, name).get(target);
  }

  static Field field(Object target, String name) throws NoSuchFieldException {
    for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        if (field.getName().equals(name)) {
          field.setAccessible(true);
          return field;
        }
      }
    }
    throw new NoSuchFieldException(target.getClass().getName() + "." + name);
  }

  /** The class as this loader sees it, or null if the app does not have it. */
  static Class<?> optional(String name, ClassLoader loader) {
    try {
      return Class.forName(name, false, loader);
    } catch (ClassNotFoundException absent) {
      return null;
    }
  }

  private static Method find(Class<?> type, String name, Object... arguments)
      throws NoSuchMethodException {
    Method found = fitting(type.getMethods(), name, arguments);
    for (Class<?> at = type; found == null && at != null; at = at.getSuperclass()) {
      found = fitting(at.getDeclaredMethods(), name, arguments);
    }
    if (found == null) {
      throw new NoSuchMethodException(type.getName() + "." + name);
    }
    return found;
  }

  private static Method fitting(Method[] methods, String name, Object... arguments) {
    for (Method method : methods) {
      if (method.getName().equals(name) && fits(method.getParameterTypes(), arguments)) {
        return method;
      }
    }
    return null;
  }

  private static boolean fits(Class<?>[] parameters, Object... arguments) {
    boolean fits = parameters.length == arguments.length;
    for (int i = 0; fits && i < parameters.length; i++) {
      fits =
          parameters[i].isInstance(arguments[i])
              || parameters[i] == boolean.class && arguments[i] instanceof Boolean
              || parameters[i] == int.class && arguments[i] instanceof Integer;
    }
    return fits;
  }
}
