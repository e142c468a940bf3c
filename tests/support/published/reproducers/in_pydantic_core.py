from pydantic_core import SchemaValidator, core_schema


def test_validator_in_a_cycle():
    def answer():
        return 42

    schema = core_schema.call_schema(core_schema.arguments_schema([]), answer)
    answer.validator = SchemaValidator(schema)
    assert answer.validator.validate_python(()) == 42
