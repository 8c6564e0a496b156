import json

import pytest
import yaml

from tests.lint.reports import where

ERROR = [("error", 30, 900)]


def sam(queue="{}", function="Timeout: 900", event="Queue: !GetAtt Jobs.Arn", head=""):
    return {
        "template.yaml": f"""\
Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties: {queue}
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      {function}
      Events:
        In: {{Type: SQS, Properties: {{{event}}}}}
{head}"""
    }


def terraform(clock="", limit="900", more=""):
    return {
        "queue.tf": f'resource "aws_sqs_queue" "jobs" {{\n  {clock}\n}}\n{more}',
        "worker.tf": f"""
            resource "aws_lambda_function" "worker" {{
              timeout = {limit}
            }}
            resource "aws_lambda_event_source_mapping" "in" {{
              event_source_arn = aws_sqs_queue.jobs.arn
              function_name    = aws_lambda_function.worker.arn
            }}
        """,
    }


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        (sam(), ERROR[0]),
        (sam("{VisibilityTimeout: 960}"), ("warning", 960, 900)),
        (sam("{VisibilityTimeout: 5400}"), ("ok", 5400, 900)),
        (
            sam(
                "{VisibilityTimeout: 5400}",
                event="Queue: !GetAtt Jobs.Arn, MaximumBatchingWindowInSeconds: 1",
            ),
            ("warning", 5400, 900),
        ),
        (sam(function="Handler: x"), ("ok", 30, 3)),
        (sam(function="Handler: x", head="Globals: {Function: {Timeout: 900}}"), ERROR[0]),
        (sam(function="Timeout: !Ref T", head="Parameters: {T: {Default: '900'}}"), ERROR[0]),
        (
            sam(function="Timeout: !Ref T", head="Parameters: {T: {Type: Number}}"),
            ("unknown", 30, None),
        ),
        (
            sam(function="Timeout: !FindInMap [M, a, b]", head="Mappings: {M: {a: {b: 900}}}"),
            ERROR[0],
        ),
        (
            sam(function="Timeout: !If [C, 900, 1]", head="Conditions: {C: !Equals [a, a]}"),
            ERROR[0],
        ),
        (sam(event="Queue: !Sub '${Jobs.Arn}'"), ERROR[0]),
        (sam(event="Queue: !ImportValue other"), ("unknown", None, 900)),
        (terraform(), ERROR[0]),
        (
            terraform("visibility_timeout_seconds = 6 * aws_lambda_function.worker.timeout"),
            ("ok", 5400, 900),
        ),
        (terraform(limit="var.t", more='variable "t" { default = 900 }'), ERROR[0]),
        (terraform(limit="var.t", more='variable "t" {}'), ("unknown", 30, None)),
        (terraform(limit="var.t", more='variable "t" {}') | {"prod.tfvars": "t = 900"}, ERROR[0]),
        (terraform(limit="local.t.a", more="locals { t = { a = 15 * 60 } }"), ERROR[0]),
        (terraform(limit="local.t", more="locals { t = local.t }"), ("unknown", 30, None)),
    ],
)
def test_a_trigger(lint, files, verdict):
    assert lint(files).verdicts == [verdict]


def test_the_fix_is_six_times_the_timeout(lint):
    finding = lint(terraform("visibility_timeout_seconds = 60")).only
    assert finding["safe_clock"] == 5400
    assert where(finding["clock_source"]) == "queue.tf:2"
    assert where(finding["limit_source"]) == "worker.tf:2"


@pytest.mark.parametrize(
    ("name", "dump"), [("t.yml", yaml.dump), ("t.json", lambda t: json.dumps(t, indent="\t"))]
)
def test_plain_cloudformation(lint, name, dump):
    link = {"EventSourceArn": {"Fn::GetAtt": ["Jobs", "Arn"]}, "FunctionName": {"Ref": "Worker"}}
    resources = {
        "Jobs": {"Type": "AWS::SQS::Queue"},
        "Worker": {"Type": "AWS::Lambda::Function", "Properties": {"Timeout": 900}},
        "In": {"Type": "AWS::Lambda::EventSourceMapping", "Properties": link},
    }
    assert lint({name: dump({"Resources": resources})}).verdicts == ERROR


def test_a_dead_letter_queue_is_no_trigger(lint):
    function = "Timeout: 900\n      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt Jobs.Arn}"
    template = sam(function=function)["template.yaml"].replace("In: {Type: SQS", "In: {Type: S3")
    assert lint({"template.yaml": template}) == ([], [])


def test_a_local_terraform_module_gets_its_callers_values(lint):
    module = terraform(limit="var.t", more='variable "t" { default = 1 }')
    caller = 'module "export" {\n  source = "./modules/job"\n  t = 900\n}'
    finding = lint({f"modules/job/{n}": t for n, t in module.items()} | {"main.tf": caller}).only
    assert where(finding["limit_source"]) == "main.tf:3"


def test_the_community_modules_with_for_each(lint):
    main = """
        module "queue" {
          source                     = "terraform-aws-modules/sqs/aws"
          for_each                   = { fast = 5400, slow = 30 }
          visibility_timeout_seconds = each.value
        }
        module "worker" {
          source               = "terraform-aws-modules/lambda/aws"
          timeout              = 900
          event_source_mapping = { sqs = { event_source_arn = module.queue["slow"].queue_arn } }
        }
    """
    assert lint({"main.tf": main}).verdicts == ERROR


@pytest.mark.parametrize(
    ("timeout", "event", "verdict"),
    [
        ("timeout: 900", "{arn: !GetAtt Jobs.Arn}", ERROR[0]),
        ("runtime: x", "!GetAtt Jobs.Arn", ("warning", 30, 6)),
        ("timeout: ${self:custom.long}", "!GetAtt Jobs.Arn", ERROR[0]),
        ("timeout: ${env:UNSET, 900}", "!GetAtt Jobs.Arn", ERROR[0]),
        ("timeout: ${file(times.yml):long}", "!GetAtt Jobs.Arn", ERROR[0]),
        ("timeout: ${ssm:/long}", "!GetAtt Jobs.Arn", ("unknown", 30, None)),
        ("timeout: 900", "arn:aws:sqs:eu-west-1:1:other", ("unknown", None, 900)),
    ],
)
def test_serverless(lint, timeout, event, verdict):
    service = f"""
        custom: {{long: 900}}
        provider:
          {timeout}
        functions:
          worker:
            events:
              - sqs: {event}
        resources:
          Resources:
            Jobs:
              Type: AWS::SQS::Queue
    """
    assert lint({"serverless.yml": service, "times.yml": "long: 900"}).verdicts == [verdict]
