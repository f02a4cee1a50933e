<?xml version="1.0" encoding="UTF-8"?>
{% macro material(text) %}<material><mattext texttype="text/html">{{ text | markdown | forceescape }}</mattext></material>{% endmacro %}
{% macro field(label, entry) %}<qtimetadatafield><fieldlabel>{{ label }}</fieldlabel><fieldentry>{{ entry }}</fieldentry></qtimetadatafield>{% endmacro %}
{% macro chose(item, letter) %}<varequal respident="response1">{{ item }}-{{ letter }}</varequal>{% endmacro %}
<questestinterop xmlns="http://www.imsglobal.org/xsd/ims_qtiasiv1p2">
  <assessment ident="{{ name }}" title="{{ quiz.title }}">
    <section ident="root_section">
      {% for question in quiz.questions %}
      {% set item = identifier(name, question.id) %}
      <item ident="{{ item }}" title="{{ question.title }}">
        <itemmetadata><qtimetadata>
          {{ field("question_type", "multiple_answers_question" if question.multiple else "multiple_choice_question") }}
          {{ field("points_possible", question.points) }}
        </qtimetadata></itemmetadata>
        <presentation>
          <material><mattext texttype="text/html">{{ asked(quiz, question) | forceescape }}</mattext></material>
          <response_lid ident="response1" rcardinality="{{ 'Multiple' if question.multiple else 'Single' }}"><render_choice>
            {% for letter, option in question.lettered.items() %}
            <response_label ident="{{ item }}-{{ letter }}">{{ material(option.text) }}</response_label>
            {% endfor %}
          </render_choice></response_lid>
        </presentation>
        <resprocessing>
          <outcomes><decvar maxvalue="100" minvalue="0" varname="SCORE" vartype="Decimal"/></outcomes>
          <respcondition continue="Yes">
            <conditionvar><other/></conditionvar><displayfeedback feedbacktype="Response" linkrefid="general_fb"/>
          </respcondition>
          {% for letter, option in question.lettered.items() if option.why %}
          <respcondition continue="Yes">
            <conditionvar>{{ chose(item, letter) }}</conditionvar>
            <displayfeedback feedbacktype="Response" linkrefid="{{ item }}-{{ letter }}_fb"/>
          </respcondition>
          {% endfor %}
          <respcondition continue="No">
            <conditionvar>
              {% if question.multiple %}
              <and>
                {% for letter, option in question.lettered.items() %}
                {% if option.right %}{{ chose(item, letter) }}{% else %}<not>{{ chose(item, letter) }}</not>{% endif %}
                {% endfor %}
              </and>
              {% else %}
              {{ chose(item, question.key[0]) }}
              {% endif %}
            </conditionvar>
            <setvar action="Set" varname="SCORE">100</setvar>
          </respcondition>
        </resprocessing>
        <itemfeedback ident="general_fb"><flow_mat>{{ material(question.explanation) }}</flow_mat></itemfeedback>
        {% for letter, option in question.lettered.items() if option.why %}
        <itemfeedback ident="{{ item }}-{{ letter }}_fb"><flow_mat>{{ material(option.why) }}</flow_mat></itemfeedback>
        {% endfor %}
      </item>
      {% endfor %}
    </section>
  </assessment>
</questestinterop>
