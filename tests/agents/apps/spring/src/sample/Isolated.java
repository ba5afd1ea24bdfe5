package sample;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;

/** Runs Plain in a class loader that cannot see the class path, as OSGi would. */
public class Isolated {
  public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
    List<URL> jars = new ArrayList<>();
    for (String jar : System.getProperty("java.class.path").split(File.pathSeparator)) {
      jars.add(new File(jar).toURI().toURL());
    }
    try (URLClassLoader loader =
        new URLClassLoader(jars.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      Thread.currentThread().setContextClassLoader(loader);
      Class<?> plain = loader.loadClass(Plain.class.getName());
      plain.getMethod("main", String[].class).invoke(null, (Object) arguments);
    }
  }
}
