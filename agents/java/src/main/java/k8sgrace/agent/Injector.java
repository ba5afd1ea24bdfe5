package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import k8sgrace.agent.Point.Place;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/** Adds the calls to one class: all of them, or none. */
final class Injector extends ClassVisitor {
  private static final int NOT_OURS = Opcodes.ACC_BRIDGE | Opcodes.ACC_STATIC;
  private static final String OBJECT = "Ljava/lang/Object;";

  private final Point[] points;
  private final List<Point> missing;

  private Injector(ClassVisitor next, Point... points) {
    super(Opcodes.ASM9, next);
    this.points = points;
    this.missing = new ArrayList<>(Arrays.asList(points));
    missing.removeIf(point -> !point.required);
  }

  static byte[] inject(byte[] bytes, Point... points) throws NoSuchMethodException {
    ClassReader reader = new ClassReader(bytes);
    // Nothing is computed: that would load classes, and it lets ASM copy the other methods whole.
    ClassWriter writer = new ClassWriter(reader, 0);
    Injector injector = new Injector(writer, points);
    reader.accept(injector, 0);
    if (!injector.missing.isEmpty()) {
      throw new NoSuchMethodException(injector.missing.get(0).method);
    }
    return writer.toByteArray();
  }

  @Override
  public MethodVisitor visitMethod(
      int access, String name, String descriptor, String signature, String[] exceptions) {
    MethodVisitor next = super.visitMethod(access, name, descriptor, signature, exceptions);
    List<Point> here = new ArrayList<>();
    for (Point point : points) {
      if ((access & NOT_OURS) == 0
          && (name + descriptor).startsWith(point.method)
          && (point.place != Place.VETO || descriptor.matches(".*\\)[VZ]"))) {
        here.add(point);
      }
    }
    missing.removeAll(here);
    return here.isEmpty() ? next : new Method(next, here, descriptor);
  }

  private static final class Method extends MethodVisitor {
    private final List<Point> points;
    private final Type type;

    Method(MethodVisitor next, List<Point> points, String descriptor) {
      super(Opcodes.ASM9, next);
      this.points = points;
      this.type = Type.getMethodType(descriptor);
    }

    @Override
    public void visitCode() {
      super.visitCode();
      for (Point point : points) {
        if (point.place == Place.ENTRY) {
          call(point, "V");
        } else if (point.place == Place.VETO) {
          Label allowed = new Label();
          call(point, "Z");
          super.visitJumpInsn(Opcodes.IFEQ, allowed);
          if (type.getReturnType().getSort() == Type.BOOLEAN) {
            super.visitInsn(Opcodes.ICONST_1);
          }
          super.visitInsn(type.getReturnType().getOpcode(Opcodes.IRETURN));
          super.visitLabel(allowed);
          super.visitFrame(Opcodes.F_SAME, 0, null, 0, null);
          super.visitInsn(Opcodes.NOP); // The method may begin with a frame of its own.
        }
      }
    }

    @Override
    public void visitInsn(int opcode) {
      for (Point point : points) {
        if (point.place == Place.RETURN && opcode >= Opcodes.IRETURN && opcode <= Opcodes.RETURN) {
          call(point, "V");
        } else if (point.place == Place.RESULT && opcode == Opcodes.ARETURN) {
          call(point, OBJECT);
          super.visitTypeInsn(Opcodes.CHECKCAST, type.getReturnType().getInternalName());
        }
      }
      super.visitInsn(opcode);
    }

    @Override
    public void visitMaxs(int stack, int locals) {
      super.visitMaxs(stack + 3, locals); // No call takes more than three objects.
    }

    private void call(Point point, String result) {
      StringBuilder descriptor =
          new StringBuilder(point.place == Place.RESULT ? "(" + OBJECT : "(");
      for (int local : point.locals) {
        if (local > type.getArgumentCount()) {
          super.visitInsn(Opcodes.ACONST_NULL);
        } else {
          super.visitVarInsn(Opcodes.ALOAD, local);
        }
        descriptor.append(OBJECT);
      }
      descriptor.append(')').append(result);
      super.visitMethodInsn(
          Opcodes.INVOKESTATIC, "k8sgrace/agent/Calls", point.call, descriptor.toString(), false);
    }
  }
}
