package dlock.boot;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.core.convert.support.DefaultConversionService;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.VariableReference;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardTypeConverter;
import org.springframework.util.Assert;
import org.springframework.util.ObjectUtils;
import org.springframework.util.ReflectionUtils;

/** A SpEL expression that makes text from a method's arguments. */
final class ArgumentExpression {
  private static final ParameterNameDiscoverer NAMES = new DefaultParameterNameDiscoverer();
  private static final StableText TEXT = new StableText();

  private final Method method;
  private final SpelExpression expression;

  ArgumentExpression(String source, Method method) {
    this.method = method;
    expression = new SpelExpressionParser().parseRaw(source);
    List<String> known = new ArrayList<>(List.of("this", "root"));
    String[] names = NAMES.getParameterNames(method);
    for (int i = 0; i < method.getParameterCount(); i++) {
      known.addAll(List.of("p" + i, "a" + i, names == null ? "" : names[i]));
    }
    checkVariables(expression.getAST(), known);
  }

  /** SpEL takes an unknown variable for null, which would give every call the same key. */
  private static void checkVariables(SpelNode node, List<String> known) {
    if (node instanceof VariableReference && !known.contains(node.toStringAST().substring(1))) {
      throw new IllegalArgumentException(
          node.toStringAST() + " is no parameter. Compile with -parameters, or write #p0.");
    }
    for (int i = 0; i < node.getChildCount(); i++) {
      checkVariables(node.getChild(i), known);
    }
  }

  String text(Object[] arguments) {
    return textOf(evaluate(arguments));
  }

  List<String> texts(Object[] arguments) {
    Object value = evaluate(arguments);
    if (ObjectUtils.isArray(value)) {
      value = Arrays.asList(ObjectUtils.toObjectArray(value));
    }
    return value instanceof Collection<?> values
        ? values.stream().map(this::textOf).toList()
        : List.of(textOf(value));
  }

  private Object evaluate(Object[] arguments) {
    var context = new MethodBasedEvaluationContext(null, method, arguments, NAMES);
    context.setTypeConverter(TEXT);
    return expression.getValue(context);
  }

  private String textOf(Object value) {
    Assert.notNull(value, () -> expression.getExpressionString() + " gives null for " + method);
    StableText.check(value.getClass());
    return value.toString();
  }

  /** The default {@code toString} differs for each object, so its keys would exclude nobody. */
  private static final class StableText extends StandardTypeConverter {
    StableText() {
      super(DefaultConversionService.getSharedInstance());
    }

    static void check(Class<?> type) {
      if (ReflectionUtils.findMethod(type, "toString").getDeclaringClass() == Object.class) {
        throw new IllegalArgumentException(
            type.getName() + " has no toString of its own, so it cannot be part of a key.");
      }
    }

    /** The operator + asks this before it falls back on {@code toString}. */
    @Override
    public boolean canConvert(TypeDescriptor source, TypeDescriptor target) {
      if (source != null && target.getType() == String.class && !source.isArray()) {
        check(source.getObjectType());
        return false;
      }
      return super.canConvert(source, target);
    }
  }
}
